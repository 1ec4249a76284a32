"""The architectures, as far as their windows go. A block that repeats an earlier one's shapes is left out."""

from collections.abc import Callable, Mapping
from functools import partial

from convfuzz.oracles.model import Shape

from .tracing import Padding, Trace

MAX, AVERAGE = "MaxPool", "AveragePool"


def _joined(channels: int, x: Shape) -> Shape:
    """A concatenation or a slice along the channels."""
    return channels, *x[1:]


def _resnet_stem(net: Trace, x: Shape) -> Shape:
    return net.pool(MAX, "stem pool", net.conv("stem", x, 64, 7, 2), 3, 2, 1)


def _basic_stages(net: Trace, x: Shape) -> None:
    for stage, width in enumerate((64, 128, 256, 512), 1):
        if stage > 1:
            net.conv(f"stage {stage} shortcut", x, width, 1, 2)
            x = net.conv(f"stage {stage} downsampling", x, width, 3, 2)
        x = net.conv(f"stage {stage}", x, width, 3)
    net.global_pool("head pool", x)


def resnet18(net: Trace, x: Shape) -> None:
    _basic_stages(net, _resnet_stem(net, x))


def resnet50(net: Trace, x: Shape, *, width: int = 64, group: int = 1) -> None:
    x = _resnet_stem(net, x)
    for stage in range(4):
        name, stride, inner, outer = f"stage {stage + 1}", 2 if stage else 1, width << stage, 256 << stage
        net.conv(f"{name} shortcut", x, outer, 1, stride)
        for step in stride, 1:
            x = net.conv(f"{name} reduction", x, inner)
            x = net.conv(f"{name} 3x3", x, inner, 3, step, group=group)
            x = net.conv(f"{name} expansion", x, outer)
    net.global_pool("head pool", x)


def _inverted_residuals(
    net: Trace, x: Shape, stages: tuple[tuple[int, int, int, int, int], ...], pad: Padding, *, squeezes: bool
) -> None:
    """Each stage has an expansion, a kernel, a width, a number of blocks and a stride."""
    x = net.conv("stem", x, 32, 3, 2, pad=pad)
    for stage, (expansion, kernel, width, blocks, stride) in enumerate(stages, 1):
        for step in (stride, 1)[:blocks]:
            narrow = x[0]
            if expansion > 1:
                x = net.conv(f"stage {stage} expansion", x, narrow * expansion)
            x = net.depthwise(f"stage {stage} depthwise", x, kernel, step, pad=pad)
            if squeezes:
                squeezed = net.global_pool(f"stage {stage} pool", x)
                squeezed = net.conv(f"stage {stage} squeeze", squeezed, narrow // 4, bias=True)
                net.conv(f"stage {stage} excitation", squeezed, x[0], bias=True)
            x = net.conv(f"stage {stage} projection", x, width)
    net.global_pool("head pool", net.conv("head", x, 1280))


def mobilenet_v2(net: Trace, x: Shape) -> None:
    early = (1, 3, 16, 1, 1), (6, 3, 24, 2, 2), (6, 3, 32, 3, 2), (6, 3, 64, 4, 2)
    late = (6, 3, 96, 3, 1), (6, 3, 160, 3, 2), (6, 3, 320, 1, 1)
    _inverted_residuals(net, x, early + late, "half", squeezes=False)


def efficientnet_b0(net: Trace, x: Shape) -> None:
    early = (1, 3, 16, 1, 1), (6, 3, 24, 2, 2), (6, 5, 40, 2, 2), (6, 3, 80, 3, 2)
    late = (6, 5, 112, 3, 1), (6, 5, 192, 4, 2), (6, 3, 320, 1, 1)
    _inverted_residuals(net, x, early + late, "same", squeezes=True)


def shufflenet_v2(net: Trace, x: Shape) -> None:
    x = net.pool(MAX, "stem pool", net.conv("stem", x, 24, 3, 2), 3, 2, 1)
    for stage, half in enumerate((58, 116, 232), 2):
        net.conv(f"stage {stage} shortcut", net.depthwise(f"stage {stage} shortcut depthwise", x, 3, 2), half)
        for stride in 2, 1:
            x = net.depthwise(f"stage {stage} depthwise", net.conv(f"stage {stage} 1x1", x, half), 3, stride)
        x = _joined(2 * half, x)
    net.global_pool("head pool", net.conv("head", x, 1024))


def convnext_tiny(net: Trace, x: Shape) -> None:
    for stage, width in enumerate((96, 192, 384, 768), 1):
        patch = 2 if stage > 1 else 4
        x = net.conv(f"stage {stage} downsampling", x, width, patch, patch, pad=0, bias=True)
        x = net.depthwise(f"stage {stage} depthwise", x, 7, bias=True)
        x = net.conv(
            f"stage {stage} projection", net.conv(f"stage {stage} MLP", x, 4 * width, bias=True), width, bias=True
        )


def alexnet(net: Trace, x: Shape) -> None:
    x = net.pool(MAX, "pool1", net.conv("conv1", x, 96, 11, 4, pad=0, bias=True), 3, 2, ceil=True)
    x = net.pool(MAX, "pool2", net.conv("conv2", x, 256, 5, group=2, bias=True), 3, 2, ceil=True)
    for name, width, group in ("conv3", 384, 1), ("conv4", 384, 2), ("conv5", 256, 2):
        x = net.conv(name, x, width, 3, group=group, bias=True)
    net.pool(MAX, "pool5", x, 3, 2, ceil=True)


def squeezenet(net: Trace, x: Shape) -> None:
    x = net.conv("stem", x, 64, 3, 2, pad=0, bias=True)
    for fire, narrow in enumerate((16, 16, 32, 32, 48, 48, 64, 64), 2):
        if fire in (2, 4, 6):
            x = net.pool(MAX, f"pool {fire - 1}", x, 3, 2, ceil=True)
        x = net.conv(f"fire {fire} squeeze", x, narrow, bias=True)
        net.conv(f"fire {fire} expand 1x1", x, 4 * narrow, bias=True)
        x = _joined(8 * narrow, net.conv(f"fire {fire} expand 3x3", x, 4 * narrow, 3, bias=True))
    net.global_pool("head pool", net.conv("classifier", x, 1000, bias=True))


def densenet121(net: Trace, x: Shape) -> None:
    """The bottlenecks of a block differ by 32 channels each. Only its last is kept."""
    x = _resnet_stem(net, x)
    for block, layers in enumerate((6, 12, 24, 16), 1):
        last = _joined(x[0] + 32 * (layers - 1), x)
        net.conv(f"block {block} 3x3", net.conv(f"block {block} bottleneck", last, 128), 32, 3)
        x = _joined(last[0] + 32, x)
        if block < 4:
            x = net.pool(AVERAGE, f"transition {block} pool", net.conv(f"transition {block}", x, x[0] // 2), 2, 2)
    net.global_pool("head pool", x)


def inception_v3(net: Trace, x: Shape) -> None:
    x = net.conv("stem 3", net.conv("stem 2", net.conv("stem 1", x, 32, 3, 2, pad=0), 32, 3, pad=0), 64, 3)
    x = net.conv("stem 5", net.conv("stem 4", net.pool(MAX, "stem pool 1", x, 3, 2), 80), 192, 3, pad=0)
    x = net.pool(MAX, "stem pool 2", x, 3, 2)
    net.conv("block A 5x5", net.conv("block A 1x1", x, 48), 64, 5)
    net.pool(AVERAGE, "block A pool", x, 3, 1, 1)
    x = _joined(768, net.conv("block B", _joined(288, x), 384, 3, 2, pad=0))
    net.conv("block C 7x1", net.conv("block C 1x7", net.conv("block C 1x1", x, 160), 160, (1, 7)), 192, (7, 1))
    net.pool(AVERAGE, "block C pool", x, 3, 1, 1)
    net.pool(AVERAGE, "auxiliary pool", x, 5, 3)
    x = net.conv("block E 1x1", _joined(1280, net.pool(MAX, "block D pool", x, 3, 2)), 384)
    net.conv("block E 1x3", x, 384, (1, 3))
    net.conv("block E 3x1", x, 384, (3, 1))


def patch_embeddings(net: Trace, x: Shape) -> None:
    for name, width, patch in ("Ti/16", 192, 16), ("B/16", 768, 16), ("B/32", 768, 32), ("L/14", 1024, 14):
        net.conv(f"{name} patch embedding", x, width, patch, patch, pad=0, bias=True)


def yolo_v5s(net: Trace, x: Shape) -> None:
    x = net.conv("stem", x, 32, 6, 2, pad=2)
    for stage, width in enumerate((64, 128, 256, 512), 2):
        x = net.conv(f"P{stage} downsampling", x, width, 3, 2)
        half = net.conv(f"P{stage} C3 split", x, width // 2)
        net.conv(f"P{stage} bottleneck 3x3", net.conv(f"P{stage} bottleneck 1x1", half, width // 2), width // 2, 3)
        x = net.conv(f"P{stage} C3 merge", x, width)
        if stage > 2:
            net.conv(f"P{stage} detection", x, 255, bias=True)
    net.conv("SPPF merge", _joined(1024, net.pool(MAX, "SPPF pool", _joined(256, x), 5, 1, 2)), 512)


def yolo_v3_tiny(net: Trace, x: Shape) -> None:
    for stage in range(6):
        x = net.conv(f"stage {stage + 1}", x, 16 << stage, 3)
        x = net.pool(MAX, f"pool {stage + 1}", x, 2, 2 if stage < 5 else 1, "same")


def deeplab_v3(net: Trace, x: Shape) -> None:
    """From the backbone's last stage on, at an output stride of 16."""
    x = net.conv("stage 4 expansion", net.conv("stage 4 3x3", x, 512, 3, dilation=2), 2048)
    for rate in 6, 12, 18:
        net.conv(f"ASPP rate {rate}", x, 256, 3, dilation=rate)
        net.conv(f"separable ASPP rate {rate}", x, 2048, 3, dilation=rate, group=2048)
    net.conv("classifier", _joined(256, x), 21, bias=True)


def unet(net: Trace, x: Shape, *, width: int, levels: int) -> None:
    """With padded convolutions, as it is built today. The paper's have no padding."""
    for level in range(levels):
        if level:
            x = net.pool(MAX, f"pool {level}", x, 2, 2)
        for _ in range(2):
            x = net.conv(f"encoder {level}", x, width << level, 3, bias=True)
    for level in reversed(range(levels - 1)):
        x = net.transposed(f"upsampling {level}", x, width << level, 2, 2)
        x = net.conv(f"decoder {level}", _joined(2 * x[0], x), x[0], 3, bias=True)
    net.conv("classifier", x, 2, bias=True)


def fcn_8s(net: Trace, x: Shape) -> None:
    """The upsampling of the class scores, dense and with one bilinear filter for each class."""
    for name, stride in ("upscore 2", 2), ("upscore pool4", 2), ("upscore 8", 8):
        net.transposed(f"bilinear {name}", x, x[0], 2 * stride, stride, stride // 2, group=x[0], bias=False)
        x = net.transposed(name, x, x[0], 2 * stride, stride, bias=False)


def dcgan(net: Trace, x: Shape) -> None:
    x = net.transposed("generator 0", x, 512, 4, 1, bias=False)
    for at, width in enumerate((256, 128, 64, 3), 1):
        x = net.transposed(f"generator {at}", x, width, 4, 2, 1, bias=False)
    for at, width in enumerate((64, 128, 256, 512)):
        x = net.conv(f"discriminator {at}", x, width, 4, 2, pad=1)
    net.conv("discriminator 4", x, 1, 4, pad=0)


def cyclegan(net: Trace, x: Shape) -> None:
    x = net.conv("stem", x, 64, 7, mode="reflect", bias=True)
    for width in 128, 256:
        x = net.conv(f"downsampling to {width}", x, width, 3, 2, bias=True)
    x = net.conv("residual", x, 256, 3, mode="reflect", bias=True)
    for width in 128, 64:
        x = net.transposed(f"upsampling to {width}", x, width, 3, 2, 1, extra=1)
    net.conv("head", x, 3, 7, mode="reflect", bias=True)


def crnn(net: Trace, x: Shape) -> None:
    for stage, width in enumerate((64, 128, 256, 512), 1):
        x = net.conv(f"stage {stage}", x, width, 3, bias=True)
        x = net.pool(MAX, f"pool {stage}", x, 2, *((2, 0) if stage < 3 else ((2, 1), (0, 1))))
    net.conv("head", x, 512, 2, pad=0, bias=True)


def wavenet(net: Trace, x: Shape) -> None:
    for dilation in (1 << power for power in range(10)):
        net.conv(f"gate, dilation {dilation}", x, 2 * x[0], 2, pad="causal", dilation=dilation, bias=True)
    net.conv("residual", x, x[0], bias=True)
    net.conv("skip", x, 256, bias=True)


def whisper(net: Trace, x: Shape) -> None:
    """The Fourier transform is the convolution that exporters write it as, and its last frame is dropped."""
    frames = net.conv("STFT", x, 402, 400, 160, pad=200, mode="reflect")[1] - 1
    for size, mels, width in ("tiny", 80, 384), ("base", 80, 512), ("large-v3", 128, 1280):
        net.conv(
            f"{size} conv2", net.conv(f"{size} conv1", (mels, frames), width, 3, bias=True), width, 3, 2, bias=True
        )


def wav2vec2(net: Trace, x: Shape) -> None:
    for at, (kernel, stride) in enumerate(((10, 5), (3, 2), (3, 2), (3, 2), (3, 2), (2, 2), (2, 2))):
        x = net.conv(f"features {at}", x, 512, kernel, stride, pad=0)
    net.conv("positions", _joined(768, x), 768, 128, pad=64, group=16, bias=True)


def conformer(net: Trace, x: Shape) -> None:
    for at in range(2):
        x = net.conv(f"subsampling {at}", x, 256, 3, 2, pad=0, bias=True)
    net.conv("pointwise", x[:2], 512, bias=True)
    net.depthwise("depthwise", x[:2], 31, bias=True)
    net.depthwise("streaming depthwise", x[:2], 15, pad="causal", bias=True)


def deepspeech2(net: Trace, x: Shape) -> None:
    net.conv("conv2", net.conv("conv1", x, 32, (41, 11), 2, bias=True), 32, (21, 11), (2, 1), bias=True)


def mamba(net: Trace, x: Shape) -> None:
    net.depthwise("mixer", x, 4, pad=3, bias=True)


def hifigan(net: Trace, x: Shape) -> None:
    x = net.conv("stem", x, 512, 7, bias=True)
    for stage, stride in enumerate((8, 8, 2, 2), 1):
        x = net.transposed(f"upsampling {stage}", x, x[0] // 2, 2 * stride, stride, stride // 2)
        for kernel, dilation in (3, 1), (7, 3), (11, 5):
            net.conv(f"stage {stage} kernel {kernel}", x, x[0], kernel, dilation=dilation, bias=True)
    sound = net.conv("head", x, 1, 7, bias=True)
    for period in 2, 5, 11:
        x = (1, -(-sound[1] // period), period)
        for width in 32, 128:
            x = net.conv(f"period {period} discriminator", x, width, (5, 1), (3, 1), bias=True)
    x = net.conv("scale discriminator", net.pool(AVERAGE, "scale pool", sound, 4, 2, 2), 128, 15, bias=True)
    for width, group in (128, 4), (256, 16):
        x = net.conv(f"scale discriminator of {group} groups", x, width, 41, 2, group=group, bias=True)


def r3d18(net: Trace, x: Shape) -> None:
    _basic_stages(net, net.conv("stem", x, 64, (3, 7, 7), (1, 2, 2)))


def r2plus1d18(net: Trace, x: Shape) -> None:
    x = net.conv("stem temporal", net.conv("stem spatial", x, 45, (1, 7, 7), (1, 2, 2)), 64, (3, 1, 1))
    for stage, width in enumerate((64, 128, 256, 512), 1):
        if stage > 1:
            net.conv(f"stage {stage} shortcut", x, width, 1, 2)
        for stride in (2, 1) if stage > 1 else (1,):
            # As many parameters as a 3x3x3 convolution has.
            middle = 27 * x[0] * width // (9 * x[0] + 3 * width)
            x = net.conv(f"stage {stage} spatial", x, middle, (1, 3, 3), (1, stride, stride))
            x = net.conv(f"stage {stage} temporal", x, width, (3, 1, 1), (stride, 1, 1))


def x3d_xs(net: Trace, x: Shape) -> None:
    x = net.depthwise("stem temporal", net.conv("stem spatial", x, 24, (1, 3, 3), (1, 2, 2)), (5, 1, 1))
    for stage, width in enumerate((24, 48, 96, 192), 2):
        net.conv(f"stage {stage} shortcut", x, width, 1, (1, 2, 2))
        for stride in 2, 1:
            x = net.conv(f"stage {stage} expansion", x, 9 * width // 4)
            x = net.depthwise(f"stage {stage} depthwise", x, 3, (1, stride, stride))
            x = net.conv(f"stage {stage} projection", x, width)


_PHOTO = (3, 224, 224)

NETWORKS: Mapping[str, tuple[Callable[[Trace, Shape], None], tuple[Shape, ...]]] = {
    "ResNet-18": (resnet18, (_PHOTO,)),
    "ResNet-50": (resnet50, (_PHOTO,)),
    "ResNeXt-50": (partial(resnet50, width=128, group=32), (_PHOTO,)),
    "MobileNetV2": (mobilenet_v2, (_PHOTO, (3, 300, 300))),
    "EfficientNet-B0": (efficientnet_b0, (_PHOTO,)),
    "ShuffleNetV2": (shufflenet_v2, (_PHOTO,)),
    "ConvNeXt-T": (convnext_tiny, (_PHOTO,)),
    "AlexNet": (alexnet, ((3, 227, 227),)),
    "SqueezeNet 1.1": (squeezenet, (_PHOTO,)),
    "DenseNet-121": (densenet121, (_PHOTO,)),
    "Inception-v3": (inception_v3, ((3, 299, 299),)),
    "ViT": (patch_embeddings, (_PHOTO,)),
    "YOLOv5s": (yolo_v5s, ((3, 640, 640), (3, 384, 640))),
    "YOLOv3-tiny": (yolo_v3_tiny, ((3, 416, 416),)),
    "DeepLabv3": (deeplab_v3, ((512, 33, 33),)),
    "U-Net": (partial(unet, width=64, levels=5), ((3, 256, 256),)),
    "3-D U-Net": (partial(unet, width=16, levels=4), ((1, 32, 64, 64),)),
    "FCN-8s": (fcn_8s, ((21, 16, 16),)),
    "DCGAN": (dcgan, ((100, 1, 1),)),
    "CycleGAN": (cyclegan, ((3, 256, 256),)),
    "CRNN": (crnn, ((1, 32, 100),)),
    "WaveNet": (wavenet, ((32, 16_000),)),
    "Whisper": (whisper, ((1, 480_000),)),
    "wav2vec 2.0": (wav2vec2, ((1, 16_000),)),
    "Conformer": (conformer, ((1, 400, 80),)),
    "Deep Speech 2": (deepspeech2, ((1, 161, 300),)),
    "Mamba": (mamba, ((1536, 512),)),
    "HiFi-GAN": (hifigan, ((80, 32),)),
    "R3D-18": (r3d18, ((3, 16, 112, 112),)),
    "R(2+1)D-18": (r2plus1d18, ((3, 16, 112, 112),)),
    "X3D-XS": (x3d_xs, ((3, 4, 160, 160),)),
}
"""Each architecture, and the inputs that it is traced for."""

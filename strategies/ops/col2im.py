"""Col2Im, in ONNX's form and in torch's."""

from math import prod

from convfuzz.oracles.model import FLOATS, Rule
from convfuzz.strategies.engine import Choices, Data, Draft, Fault, Step, rarely_other_dtype, sizes, vector
from convfuzz.strategies.engine.invalid_values import entry, near, not_positive, other_length
from convfuzz.strategies.engine.window_faults import STEP_FAULTS, listed, negative_pads, set_some, wrong_length
from convfuzz.strategies.engine.windows import spell
from convfuzz.strategies.families.columns import draw_blocks, empty_axis, torch_dtype, wrong_rank


def valid(c: Choices) -> Draft:
    opset = c.opset(18)
    torch = c.either("", "torch", c.chance(40) and c.allows_rank(2), c.allows_domain) == "torch"
    rank = 2 if torch else c.rank({2: 60, 3: 37, 4: 3})
    window, batch, channels = draw_blocks(c, rank, symmetric=torch)
    dtype = torch_dtype(c) if torch else rarely_other_dtype(c, 60, opset, "Col2Im")
    taps = prod(window.kernel)
    columns = channels * taps, prod(window.output(window.image))
    shape = columns if torch and c.may("unbatched", 35) else (batch, *columns)
    data = Data.draw(c, dtype if dtype != "bool" else "float32")
    if data.dtype not in FLOATS:
        data = Data(data.dtype)
    peak = 100 if data.dtype in ("float32", "float64") else max(1, min(9, 60 // taps))
    arrays = {
        "x": data.input(c, shape, peak),
        "image_shape": vector(window.image),
        "block_shape": vector(window.kernel),
    }
    step = Step("Col2Im", list(arrays), spell(c, window), "torch" if torch else "", spatial=rank)
    return Draft(opset, [step], arrays)


def _set_entry(c: Choices, draft: Draft, name: str, value: int) -> None:
    entries = draft.arrays[name].ravel().tolist() or [1]
    entries[c.below(len(entries))] = value
    draft.arrays[name] = vector(entries)


def _wrong_channels(c: Choices, draft: Draft, step: Step) -> None:
    if len(shape := draft.shape("x")) > 1:
        draft.resize_axis("x", -2, max(1, shape[-2] + c.pick((1, -1, 2))))


def _wrong_blocks(c: Choices, draft: Draft, step: Step) -> None:
    draft.resize_axis("x", -1, near(c, entry(draft.shape("x"), -1)))


def _vector_length(c: Choices, draft: Draft, step: Step) -> None:
    name = c.pick(("image_shape", "block_shape"))
    if c.chance(25):
        draft.resize(name, c.pick(((), (1, step.spatial), (step.spatial, 1))))
    else:
        draft.arrays[name] = vector(other_length(c, draft.arrays[name].ravel().tolist(), 1))


def _no_block_fits(c: Choices, draft: Draft, step: Step) -> None:
    step.attrs.pop("pads", None)
    kernel = [c.between(2, 4) for _ in range(step.spatial)]
    short = c.some(step.spatial)
    draft.arrays["block_shape"] = vector(kernel)
    draft.arrays["image_shape"] = vector([c.between(1, k - 1) if at in short else 9 for at, k in enumerate(kernel)])
    draft.resize("x", (1, prod(kernel), c.pick((1, 0, abs(_block_count(draft, step, 64)) % 100))))


def _block_count(draft: Draft, step: Step, bits: int) -> int:
    """The number of blocks that a kernel computes whose integers wrap around at `bits`."""

    def wrap(value: int) -> int:
        return int((value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1))

    pads, count = listed(step, "pads"), 1
    image, kernel = (draft.arrays[name].ravel().tolist() for name in ("image_shape", "block_shape"))
    lists = image, kernel, listed(step, "strides"), listed(step, "dilations"), pads, pads[step.spatial :]
    for size, taps, stride, dilation, begin, end in zip(*lists, strict=False):
        count = wrap(count * (wrap(size + begin + end - (taps - 1) * dilation - 1) // (wrap(stride) or 1) + 1))
    return count


def _follow(draft: Draft, step: Step, bits: int = 64) -> None:
    """Give the input the block count that a careless kernel would expect."""
    if 0 < (count := _block_count(draft, step, bits)) * prod(draft.shape("x")[:-1]) < 20_000:
        draft.resize_axis("x", -1, count)


def _wrapped_count(c: Choices, draft: Draft, step: Step) -> None:
    for name in c.pick((("pads", "strides"), ("pads",), ("dilations",), ("strides",), ("pads", "dilations"))):
        set_some(c, step, name, c.pick(sizes.EXTREMES))
    _follow(draft, step, c.pick((64, 64, 32)))


def _negative_pads(c: Choices, draft: Draft, step: Step) -> None:
    negative_pads(c, draft, step)
    _follow(draft, step)


def _empty_image(c: Choices, draft: Draft, step: Step) -> None:
    step.attrs["pads"] = (3,) * 2 * step.spatial
    _set_entry(c, draft, "image_shape", c.pick((0, 0, -1)))
    _follow(draft, step)


def _vast_image(c: Choices, draft: Draft, step: Step) -> None:
    size = c.pick((2**32, 2**62, 2**40, sizes.INT64_MAX))
    draft.arrays["image_shape"] = vector([size] * step.spatial)
    step.attrs["strides"] = (size,) * step.spatial
    step.attrs.pop("pads", None)
    _follow(draft, step)


def _one_axis(c: Choices, draft: Draft, step: Step) -> None:
    size, kernel = c.between(3, 6), c.between(1, 3)
    step.attrs.clear()
    step.domain, step.spatial = "", 1
    draft.arrays |= {"image_shape": vector([size]), "block_shape": vector([kernel])}
    draft.resize("x", (1, kernel, size - kernel + 1))


FAULTS = (
    *STEP_FAULTS,
    Fault(Rule.KERNEL_POSITIVE, lambda c, draft, step: _set_entry(c, draft, "block_shape", not_positive(c))),
    Fault(Rule.PADS_NONNEGATIVE, _negative_pads, 3),
    Fault(Rule.ATTR_LENGTH, wrong_length("strides", "dilations", "pads"), 3),
    Fault(Rule.ATTR_LENGTH, _vector_length),
    Fault(Rule.INPUT_RANK, wrong_rank),
    Fault(Rule.IM2COL_RANK, wrong_rank),
    Fault(Rule.IM2COL_NONEMPTY, empty_axis),
    Fault(Rule.IM2COL_NONEMPTY, _empty_image),
    Fault(Rule.OUTPUT_NEGATIVE, _empty_image, 1),
    Fault(Rule.IM2COL_ONE_BLOCK, _no_block_fits),
    Fault(Rule.COL2IM_CHANNELS, _wrong_channels, 3),
    Fault(Rule.COL2IM_BLOCKS, _wrong_blocks, 4),
    Fault(Rule.COL2IM_BLOCKS, _wrapped_count, 6),
    Fault(Rule.SIZE_OVERFLOW, _vast_image, 1),
    Fault(None, _one_axis, 1),
)

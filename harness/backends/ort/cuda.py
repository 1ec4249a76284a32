"""ONNX Runtime on CUDA."""

from convfuzz.oracles.model import Arithmetic

from .adapter import Ort, variant_table
from .configuration import CUDA, Setup

# cuDNN chooses among Winograd and FFT kernels, and may keep half-precision sums in half precision.
_CUDNN = Arithmetic(narrow=True, transform=True, loose_ties=True)


class OrtCuda(Ort):
    name = "ort-cuda"
    about = "ONNX Runtime's CUDA provider, without TF32 and without falling back to the CPU"
    package = "onnxruntime-gpu"
    default_provider = CUDA
    starts_a_device = True
    deadline = 10.0
    setups = variant_table(
        _CUDNN,
        ("unoptimised", 1, Setup(optimise=False)),
        ("optimised", 1, Setup(optimise=True)),
        ("fusions", 0.1, Setup(optimise=True, observes=True)),
    )

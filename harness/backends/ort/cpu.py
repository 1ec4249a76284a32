"""ONNX Runtime on the CPU."""

from convfuzz.oracles.model import Arithmetic

from .adapter import Ort, variant_table
from .configuration import CPU, Setup


class OrtCpu(Ort):
    name = "ort-cpu"
    about = "ONNX Runtime on the CPU, with its optimiser off and on"
    package = "onnxruntime"
    default_provider = CPU
    setups = variant_table(
        Arithmetic(),
        ("unoptimised", 1, Setup(optimise=False)),
        ("optimised", 1, Setup(optimise=True)),
        ("guard-end", 0.02, Setup(optimise=False, fence="end")),
        ("guard-start", 0.01, Setup(optimise=False, fence="start")),
        ("guard-optimised", 0.01, Setup(optimise=True, fence="end")),
        ("threads", 0.01, Setup(optimise=True, threads=3, arena=True)),
        ("fusions", 0.1, Setup(optimise=True, observes=True)),
    )

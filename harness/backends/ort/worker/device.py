"""ONNX Runtime with a provider other than the CPU's. It is the worker `session`, imported only after the fork.

A build that carries CUDA as a plugin initialises CUDA on import, and no fork of such a process can use it.
"""

from collections.abc import Mapping
from typing import Any

from convfuzz.harness.worker.runtime import Runtime, Unavailable

_CUDA = "CUDAExecutionProvider"


def start(options: Mapping[str, Any]) -> Runtime:
    try:
        import onnxruntime
    except ImportError as error:
        raise Unavailable(f"{type(error).__name__}: {error}") from None
    from . import session

    advice = ""
    if options["provider"] == _CUDA:
        advice = "name a release (ort-cuda==VERSION) or a Python with onnxruntime-gpu (ort-cuda@PYTHON)"
        if hasattr(onnxruntime, "preload_dlls"):
            onnxruntime.preload_dlls()  # Finds the CUDA and cuDNN that pip installed, which the plugin needs to load.
        if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 18):
            # These know no such option. NVIDIA_TF32_OVERRIDE in the environment does its work.
            options["provider_options"].pop("use_tf32", None)
    session.require_provider(options["provider"], advice)
    session.preload(options)
    return session.start(options)

"""A case and a variant in torch's own words."""

import re
from collections.abc import Mapping
from typing import Any

from convfuzz.harness.adapter import RuntimeCall, Switch
from convfuzz.harness.worker.traits import read
from convfuzz.oracles.model import Case, Verdict

from .quantised_calls import quantised_call
from .translate import translate
from .worker.steps import Step, statement, traits

_WORDS = {
    "edge": "replicate",
    "wrap": "circular",
    "SAME_UPPER": '"same"',
    "SAME_LOWER": '"same"',
    "SAME": '"same"',
    "VALID": '"valid"',
    "indices": "return_indices",
    "output_shape": "output_size",
}
_FURTHER = {"forward": " and in forward mode", "second": " twice", "forward_over_reverse": " on dual tensors"}
# By a variant's trait: what stands in its place without it, its name in a title, and how to turn it off.
_SWITCHES = {
    "onednn": ("native", "oneDNN", "Set torch.backends.mkldnn.enabled = False."),
    "nnpack": ("native", "NNPACK", "Call torch.backends.nnpack.set_flags(False)."),
    "benchmark": ("", "cudnn.benchmark", "Set torch.backends.cudnn.benchmark = False."),
    "deterministic": ("", "deterministic algorithms", "Call torch.use_deterministic_algorithms(False)."),
    "tf32": ("", "TF32", "Set torch.backends.cudnn.allow_tf32 = False."),
    "channels_last": ("", "channels_last", "Keep the tensors contiguous."),
    "cudnn": ("native", "cuDNN", "Set torch.backends.cudnn.enabled = False."),
    "inductor": ("decomposed", "inductor", "Leave this call out of torch.compile."),
    "quantised-x86": ("quantised-qnnpack", "x86 engine", 'Set torch.backends.quantized.engine = "qnnpack".'),
    "quantised-fbgemm": ("quantised-qnnpack", "fbgemm engine", 'Set torch.backends.quantized.engine = "qnnpack".'),
    "quantised-onednn": ("quantised-fbgemm", "onednn engine", 'Set torch.backends.quantized.engine = "fbgemm".'),
    "quantised-qnnpack": ("quantised-x86", "QNNPACK", 'Set torch.backends.quantized.engine = "x86".'),
}


def named_steps(job: Mapping[str, Any]) -> list[Step]:
    """The calls under test, less those that only pack weights for the next. A module goes by its class."""
    steps: list[Step] = job["steps"]
    unnamed = "prepack", "functional_call"
    return [
        step for step in steps if step.tested and "." in step.function and not step.function.endswith(unnamed)
    ] or steps


def call(case: Case, verdict: Verdict) -> RuntimeCall:
    job = translate(case, verdict).job
    names = [f"Tensor{step.function}" if step.function.startswith(".") else step.function for step in named_steps(job)]
    if (quantised := quantised_call(case, verdict)) and not quantised.w:
        names[0] = f"Quantised {names[0]}"  # The function is the one that takes floats too.
    tensors = [
        f"{name}: {tensor.dtype}{list(tensor.shape)}{'' if tensor.layout == 'contiguous' else f' {tensor.layout}'}"
        for name, tensor in case.tensors.items()
        if name in job["inputs"]
    ]
    backward = "; y.backward(…)" if job["gradients"] else ""
    if further := job.get("further"):
        backward += _FURTHER[further["derivative"]]
    text = f"{'; '.join(map(statement, job['steps']))}{backward} with {', '.join(tensors)}"
    short = (re.sub(r"^torch\.(ops\.|(?=nn\.))", "", name) for name in names)
    return RuntimeCall(" → ".join(dict.fromkeys(short)), text)


def switch(variant: str) -> Switch | None:
    """Its `off` is a plain variant."""
    has = ["inductor" if trait == "lowered" else trait for trait in traits(read(variant).plain)]
    for trait, (instead, label, workaround) in _SWITCHES.items():
        if trait in has:
            off = [instead if each == trait else each for each in has]
            return Switch(trait, "+".join(off), label, workaround, trait.startswith("quantised-"))
    return None


def own_words(text: str) -> str:
    return re.sub(r"\w+", lambda word: _WORDS.get(word[0], word[0]), text)

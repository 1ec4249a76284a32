"""UnfoldTensor: the cases of Tensor.unfold, in onnxruntime's spelling."""

from convfuzz.strategies.engine import Change, Choices, Draft, Step

from . import tensor_unfold


def valid(c: Choices) -> Draft:
    draft = tensor_unfold.valid(c)
    (step,) = draft.steps
    step.op, step.domain = "UnfoldTensor", "com.microsoft"
    # A scalar and an empty slice are torch's alone.
    draft.resize("x", [size or 1 for size in draft.shape("x") or (1,)] if _is_bare(draft, step) else draft.shape("x"))
    step.attrs |= {"dim": step.attrs.pop("axis"), "size": step.integer("size", 1) or 1}
    for name, default in ("dim", -1), ("step", 1):
        if step.attrs[name] == default and c.chance(60):
            del step.attrs[name]
    return draft


def _is_bare(draft: Draft, step: Step) -> bool:
    return not draft.shape("x") or not draft.shape("x")[step.integer("axis", 0)]


def _respelled(change: Change) -> Change:
    def respelled(c: Choices, draft: Draft, step: Step) -> None:
        step.attrs["axis"] = step.attrs.pop("dim", -1)
        change(c, draft, step)
        step.attrs["dim"] = step.attrs.pop("axis")

    return respelled


FAULTS = tuple(fault._replace(apply=_respelled(fault.apply)) for fault in tensor_unfold.FAULTS)

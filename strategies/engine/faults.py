"""Changes that suit any operator: wrong types, wrong input counts, extreme values and small nudges."""

import numpy as np

from convfuzz.oracles.model import DTYPES, FLOATS, INTEGERS, NAMES, Rule
from convfuzz.oracles.operators import Family

from .choices import Choices
from .draft import Draft, Fault, Step
from .sizes import clamp_to_int64, extreme
from .values import integers, vector
from .window_faults import set_some

_SCALARS = ("group", "blocksize", "axis", "block_size", "size", "step", "dim", "dilation", "offset_group")


def _given(draft: Draft, step: Step) -> list[str]:
    return [name for name in step.inputs if name in draft.arrays]


def _is_index(name: str) -> bool:
    """Whether an array holds sizes, pads or axes rather than data."""
    return name.startswith(("pads", "axes")) or name.endswith("shape")


def _retype(c: Choices, draft: Draft, name: str, dtype: str) -> None:
    data = draft.arrays[name]
    draft.arrays[name] = data.astype(DTYPES[dtype]) if _is_index(name) else integers(c, data.shape, dtype, 1, 3)


def _forbidden_type(c: Choices, draft: Draft, step: Step) -> None:
    others = [name for name in _given(draft, step) if _is_index(name) or name.endswith("scale")]
    if others and c.chance(35):
        name = c.pick(others)
        _retype(c, draft, name, c.pick(("int32", "float32", "uint8") if _is_index(name) else ("float64", "int8")))
        return
    allowed = step.operator.dtypes(draft.opset)
    forbidden = [name for name in (*FLOATS, *INTEGERS, "bool") if name not in allowed]
    dtype = c.pick(forbidden or [name for name in DTYPES if name not in allowed] or ["bool"])
    old = draft.arrays["x"].dtype
    for name, data in list(draft.arrays.items()):
        kept = _is_index(name) or (step.operator.quantises and draft.opset < 19 and name != "x")
        if data.dtype == old and not kept:
            _retype(c, draft, name, dtype)


def _mixed_types(c: Choices, draft: Draft, step: Step) -> None:
    if step.operator.family is Family.PAD and not step.input(2) and draft.opset >= 11:
        draft.arrays["fill"] = np.zeros((), draft.arrays["x"].dtype)
        step.connect(2, "fill")
    if names := [name for name in _given(draft, step) if not _is_index(name)]:
        name = c.pick(names[::-1])
        dtype = NAMES[draft.arrays[name].dtype]
        kin = FLOATS[:3] if dtype in FLOATS else ("int8", "uint8")
        _retype(c, draft, name, c.pick([other for other in kin if other != dtype]))


def _input_count(c: Choices, draft: Draft, step: Step) -> None:
    match c.below(3):
        case 0:
            del step.inputs[c.pick((1, c.below(len(step.inputs) or 1))) :]
        case 1:
            step.connect(c.below(min(2, len(step.inputs)) or 1), "")
        case _:
            draft.arrays["extra"] = np.ones(1, draft.arrays["x"].dtype)
            step.connect(len(step.operator.inputs), "extra")


def _arguments(draft: Draft, step: Step) -> list[str]:
    """The step's integer attributes, given or not, and its vectors of sizes."""
    names = [name for name, value in step.attrs.items() if isinstance(value, tuple) or name in _SCALARS]
    if step.spatial:
        known = step.operator.attributes(draft.opset)
        names += [name for name in ("strides", "dilations", "pads") if name in known and name not in names]
    return names + [name for name in _given(draft, step) if _is_index(name) and draft.arrays[name].size]


def _entries(draft: Draft, step: Step, name: str) -> list[int]:
    if name in step.inputs:
        return [int(entry) for entry in draft.arrays[name].ravel()]
    return [step.integer(name, 1)] if name in _SCALARS else step.ints(name)


def _store(draft: Draft, step: Step, name: str, entries: list[int]) -> None:
    entries = [clamp_to_int64(entry) for entry in entries]
    if name in step.inputs:
        draft.arrays[name] = vector(entries)
    else:
        step.attrs[name] = entries[0] if name in _SCALARS else tuple(entries)


def extremes(c: Choices, draft: Draft, step: Step) -> None:
    """Make one to three attributes extreme, so that sums and products of them can wrap around."""
    for name in c.shuffled(_arguments(draft, step))[: c.pick((1, 1, 2, 2, 3))]:
        value = extreme(c) * (-1 if c.chance(8) else 1)
        if step.spatial and name not in step.inputs and name not in _SCALARS:
            set_some(c, step, name, value)
        elif entries := _entries(draft, step, name):
            chosen = c.some(len(entries)) if c.chance(40) else [c.below(len(entries))]
            for at in chosen:
                entries[at] = value
            _store(draft, step, name, entries)


def nudge(c: Choices, draft: Draft, step: Step) -> None:
    """Move one size or attribute a little, which finds the boundaries that no recipe thought of."""
    for _ in range(c.pick((1, 1, 2))):
        name = c.pick(["x", *_arguments(draft, step)])
        entries = list(draft.shape("x")) if name == "x" else _entries(draft, step, name)
        if entries:
            at = c.below(len(entries))
            entries[at] = c.pick((entries[at] + 1, entries[at] - 1, entries[at] + 2, entries[at] - 2, 1))
            if name == "x":
                draft.resize_axis("x", at, max(0, entries[at]))
            else:
                _store(draft, step, name, entries)


MIXED_TYPES = Fault(Rule.DTYPE_MATCH, _mixed_types, 1)
UNIVERSAL_FAULTS = (Fault(Rule.DTYPE_ALLOWED, _forbidden_type, 1), Fault(Rule.INPUT_COUNT, _input_count))

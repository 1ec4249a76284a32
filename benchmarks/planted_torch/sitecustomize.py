"""Plants the faults in the torch of any interpreter that has this folder on its PYTHONPATH.

All are active, unless the variable ACTIVE_FAULTS names a file. Then each call reads their names from it.
"""

import os
from pathlib import Path

import torch
from faults import FAULTS

_PARAMETERS = {
    "adaptive_avg_pool": "x output_size",
    "adaptive_max_pool": "x output_size return_indices",
    "fractional_max_pool": "x kernel_size output_size output_ratio return_indices _random_samples",
    "lp_pool": "x norm_type kernel_size stride ceil_mode",
    "max_unpool": "x indices kernel_size stride padding output_size",
    "unfold": "x dimension size step",
    "avg_pool": "x kernel_size stride padding ceil_mode count_include_pad divisor_override",
    "max_pool": "x kernel_size stride padding dilation ceil_mode return_indices",
    "conv": "x weight bias stride padding dilation groups",
    "conv_transpose": "x weight bias stride padding output_padding groups dilation",
}
# A fault is written for a well-formed call, and a case can say any bad thing. Where it cannot be computed it is absent.
_MALFORMED = ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError


class Call:
    """`result` is what torch returned, or None if it refused the call."""

    def __init__(self, function, axes, names, args, options):
        self._function, self.axes = function, axes
        self._positional = dict(zip(names, args, strict=False))
        self._options = options
        self.x, self.result = args[0], None

    y = property(lambda self: self.result[0] if isinstance(self.result, tuple) else self.result)
    dtype = property(lambda self: str(self.x.dtype).removeprefix("torch."))
    batch = property(lambda self: self.x.shape[0] if self.x.dim() == self.axes + 2 else 1)
    channels = property(lambda self: self.x.shape[-self.axes - 1])

    def get(self, name, default=None):
        return self._positional.get(name, self._options.get(name, default))

    def each(self, name, default=None):
        """An argument, with an entry for each axis."""
        value = self.get(name, default)
        return tuple(value) if isinstance(value, tuple | list) else (value,) * self.axes

    def again(self, **changes):
        args = [changes.pop(name, value) for name, value in self._positional.items()]
        return self._function(*args, **self._options | changes)

    def with_y(self, y):
        return (y, *self.result[1:]) if isinstance(self.result, tuple) else y


def _is_active(fault):
    listing = os.environ.get("ACTIVE_FAULTS")
    return listing is None or fault.name in Path(listing).read_text(encoding="utf-8").split()


def _outcome(call, faults):
    """That of the first fault which applies, or None. Empty tensors are left alone."""
    for fault in faults:
        try:
            if call.x.numel() and (call.result is None or call.y.numel()) and fault.applies(call) and _is_active(fault):
                return fault.effect(call)
        except _MALFORMED:
            continue
    return None


def _plant(owner, name, stem, axes):
    function, names = getattr(owner, name), _PARAMETERS[stem].split()
    faults = [fault for fault in FAULTS if fault.function == stem]
    in_checks = [fault for fault in faults if fault.kind == "accepted_invalid"]
    in_kernels = [fault for fault in faults if fault not in in_checks]

    def planted(*args, **options):
        if "out" in options:
            return function(*args, **options)
        call = Call(function, axes, names, args, options)
        try:
            call.result = function(*args, **options)
        except Exception:
            if (accepted := _outcome(call, in_checks)) is None:
                raise
            return accepted
        outcome = _outcome(call, in_kernels)
        if isinstance(outcome, Exception):
            raise outcome
        return call.result if outcome is None else outcome

    setattr(owner, name, planted)


_plant(torch.Tensor, "unfold", "unfold", 1)
for _stem in _PARAMETERS:
    for _axes in 1, 2, 3:
        if hasattr(torch.nn.functional, f"{_stem}{_axes}d"):
            _plant(torch.nn.functional, f"{_stem}{_axes}d", _stem, _axes)

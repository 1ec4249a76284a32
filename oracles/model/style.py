"""A style: how a user of torch writes a case's calls. It never changes what they mean."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Literal, get_args

OutputSize = Literal["none", "spatial", "full"]
Out = Literal["none", "contiguous", "strided", "channels_last", "offset", "empty"]
Derivative = Literal["reverse", "forward", "second", "forward_over_reverse"]
Gradients = Literal["all", "input", "parameters"]


@dataclass(frozen=True, kw_only=True)
class Style:
    """A backend ignores what it cannot say, and so does a call that has no such form."""

    module: bool = False
    """A module of `torch.nn` in place of the function. A convolution takes the Pad before it as its `padding_mode`."""
    unbatched: bool = False
    """A batch of one has no batch axis."""
    short_arguments: bool = False
    """One integer stands for all axes, and a pool leaves out a stride that equals its kernel."""
    output_size: OutputSize = "none"
    """A transposed convolution's module is told the size of its result, in place of `output_padding`."""
    out: Out = "none"
    """The result goes into an `out=` tensor of this layout, or into an empty one that has to grow."""
    conjugate: bool = False
    """Complex operands are lazy conjugate views."""
    derivative: Derivative = "reverse"
    """A case that asks for gradients also asks for a forward-mode derivative, or for second-order ones."""
    gradients: Gradients = "all"
    """Which tensors require a gradient. A first layer's input does not, nor do the weights of a frozen layer."""
    symbolic_arguments: bool = False
    """Sizes, strides and pads are arguments of the compiled function."""
    frozen: bool = False
    """Constants are the parameters of a model that is compiled for inference, so that they can be folded."""

    def __post_init__(self) -> None:
        for name, values in STYLES.items():
            value = getattr(self, name)
            if type(value) is not type(values[0]) or value not in values:
                raise ValueError(f"{name} must be one of {', '.join(map(str, values))}, not {value!r}")

    @cached_property
    def given(self) -> dict[str, bool | str]:
        """The fields that are not plain."""
        return {name: getattr(self, name) for name, values in STYLES.items() if getattr(self, name) != values[0]}


STYLES: dict[str, tuple[bool | str, ...]] = {each.name: get_args(each.type) or (False, True) for each in fields(Style)}
"""The values of each field, the plain one first."""

PLAIN_STYLE = Style()

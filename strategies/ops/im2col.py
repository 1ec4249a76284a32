"""Im2Col, by the contract of torch's unfold."""

from convfuzz.oracles.model import Rule
from convfuzz.strategies.engine import Choices, Data, Draft, Fault, Step, window_faults
from convfuzz.strategies.engine.invalid_values import omit
from convfuzz.strategies.engine.windows import spell
from convfuzz.strategies.families.columns import draw_blocks, empty_axis, torch_dtype, wrong_rank


def valid(c: Choices) -> Draft:
    window, batch, channels = draw_blocks(c, 2, symmetric=True)
    shape = (channels, *window.image) if c.may("unbatched", 25) else (batch, channels, *window.image)
    step = Step("Im2Col", ["x"], {"kernel_shape": window.kernel, **spell(c, window)}, "torch", spatial=2)
    return Draft(c.opset(), [step], {"x": Data.draw(c, torch_dtype(c)).input(c, shape)})


FAULTS = (
    *window_faults.STEP_FAULTS,
    Fault(Rule.KERNEL_POSITIVE, window_faults.entries_not_positive("kernel_shape")),
    Fault(Rule.ATTR_REQUIRED, omit("kernel_shape"), 1),
    Fault(Rule.PADS_NONNEGATIVE, window_faults.negative_pads),
    Fault(Rule.ATTR_LENGTH, window_faults.wrong_length("strides", "dilations", "kernel_shape", "pads"), 3),
    Fault(Rule.IM2COL_RANK, wrong_rank, 3),
    Fault(Rule.IM2COL_NONEMPTY, empty_axis, 3),
    Fault(Rule.IM2COL_ONE_BLOCK, window_faults.oversized_kernel(negative_output=False)),
    Fault(Rule.IM2COL_ONE_BLOCK, window_faults.oversized_kernel(negative_output=True)),
    Fault(Rule.IM2COL_ONE_BLOCK, window_faults.overflowing_span),
    Fault(Rule.SIZE_OVERFLOW, window_faults.overflowing_pads),
)

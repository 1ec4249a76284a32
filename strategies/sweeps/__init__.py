"""Every geometry of an operator within small bounds, valid or not."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial

from convfuzz.strategies.support import UNLIMITED, Support

from . import movement, special_pools, windows
from .description import describe
from .grids import Bounds, Grid, SweepPlan
from .narrowing import narrowed

__all__ = ["SWEEPABLE", "Bounds", "SweepPlan", "sweep_of"]

_GRIDS: dict[str, Callable[[Bounds], Iterator[Grid]]] = {
    **{op: partial(windows.window_grids, op) for op in windows.WINDOWED},
    "CausalConvWithState": windows.causal_grids,
    **{op: partial(windows.column_grids, op) for op in ("Im2Col", "Col2Im")},
    **{op: partial(special_pools.global_grids, op) for op in special_pools.GLOBAL},
    **{op: partial(special_pools.adaptive_grids, op) for op in ("AdaptiveAvgPool", "AdaptiveMaxPool")},
    "FractionalMaxPool": special_pools.fractional_grids,
    "TorchLpPool": special_pools.real_lp_grids,
    "MaxUnpool": special_pools.unpooling_grids,
    "TorchMaxUnpool": special_pools.torch_unpooling_grids,
    "Pad": movement.pad_grids,
    "CenterCropPad": movement.crop_grids,
    **{op: partial(movement.slice_grids, op) for op in ("TensorUnfold", "UnfoldTensor")},
    **{op: partial(movement.block_grids, op) for op in ("DepthToSpace", "SpaceToDepth")},
    "Flatten": movement.flatten_grids,
    "Reshape": movement.reshape_grids,
    **{f"Pad+{op}": partial(windows.chain_grids, op) for op in ("Conv", "MaxPool", "AveragePool")},
    "Pad+Pad": partial(movement.pad_grids, twice=True),
}
SWEEPABLE = tuple(_GRIDS)


@lru_cache(maxsize=256)
def sweep_of(op: str, bounds: Bounds, support: Support = UNLIMITED) -> SweepPlan:
    if op not in _GRIDS:
        raise ValueError(f"there is no sweep of {op!r}; choose from {', '.join(SWEEPABLE)}")
    grids = tuple(_GRIDS[op](bounds))
    if not support.is_unlimited:
        grids = tuple(narrowed(op, grids, support))
    return SweepPlan(sum(grid.total for grid in grids), describe(op, grids) if grids else {}, grids)

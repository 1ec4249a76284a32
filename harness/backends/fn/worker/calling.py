"""Calls an author's function with torch's arguments."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from convfuzz.harness.worker.guard import require_unchanged
from convfuzz.harness.worker.wire import Typed

from .arrays import as_kind, as_typed
from .signatures import Parameter

Copier = Callable[[np.ndarray], np.ndarray]


class Function(NamedTuple):
    """`kind` is the kind of arrays that it takes."""

    function: Callable[..., Any]
    parameters: Sequence[Parameter]
    kind: str

    def call(self, arguments: Mapping[str, Any], copy: Copier = np.copy) -> Any:
        """Its own result. Arrays are `Typed`, and it gets copies; if it changes one, that is a `MemoryFault`."""
        given = {
            name: as_kind(Typed(value.dtype, copy(value.data)), self.kind) if isinstance(value, Typed) else value
            for name, value in arguments.items()
        }
        result = self.function(
            *(given[each.argument] for each in self.parameters if not each.by_keyword),
            **{each.name: given[each.argument] for each in self.parameters if each.by_keyword},
        )
        for each in self.parameters:
            if isinstance(before := arguments[each.argument], Typed) and (after := as_typed(given[each.argument])):
                require_unchanged(each.name, before.data, after.data)
        return result


def counted_across_planes(indices: Typed, plane: int) -> Typed:
    """torch's indices count within a plane of so many elements, and those of ONNX's MaxPool through the whole input."""
    data = indices.data
    if data.ndim < 3 or indices.dtype != "int64":
        return indices
    starts = np.arange(data.shape[0] * data.shape[1]).reshape(*data.shape[:2], *[1] * (data.ndim - 2)) * plane
    return Typed(indices.dtype, data + starts)

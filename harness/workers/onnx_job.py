"""The request that ONNX workers take: a serialised model, and the inputs of one or two runs.

Its job lists the names of the model's `inputs` and `outputs`, and `rerun` those of the second run's outputs, if there
is one.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .wire import Typed

MODEL = "model"
FIRST = "1:"
SECOND = "2:"
"""Prefixes of the fed arrays' names. The second run has arrays only for the inputs that change."""


def model_of(arrays: Mapping[str, Typed]) -> bytes:
    return arrays[MODEL].data.tobytes()


def runs_of(job: Mapping[str, Any], arrays: Mapping[str, Typed]) -> Iterator[tuple[dict[str, Typed], Sequence[str]]]:
    """For each run, its inputs in the graph's order and the names under which its outputs go back."""
    feeds = {name: arrays[FIRST + name] for name in job["inputs"]}
    yield feeds, job["outputs"]
    if job.get("rerun"):
        yield {name: arrays.get(SECOND + name, first) for name, first in feeds.items()}, job["rerun"]

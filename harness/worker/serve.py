"""A worker's life: say hello, then answer each request as soon as it has run."""

import contextlib
import gc
import json
import os
import resource
import socket
import sys
import traceback
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from . import traits
from .backtrace import print_on_fatal_signal
from .heap import guard_heap
from .runtime import MAX_OUTPUT_BYTES, Reply, Runtime, Stopped, TakesValueSets, Unavailable
from .wire import LENGTHS, VALUE_SETS, Payload, Typed, unpack

_POOLS = 2
"""Of threads, which a runtime may keep between runs."""
_OTHER_THREADS = 16
_STACK = 8 << 20


def serve(module: Any, launch: Mapping[str, Any], channel: socket.socket) -> None:
    try:
        runtime: Runtime = module.start(launch["options"])
        details = {**runtime.describe(), **({"heap guards": "yes"} if guard_heap else {})} if launch["describe"] else {}
    except Unavailable as error:
        channel.sendall(Payload().frame({"unavailable": str(error)}))
        return
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()  # Or every fork would repeat one sequence, and a flaky fault look steady.
    cap, most_threads = _address_cap(launch["address_space"]), 1
    _cap_address_space(cap)
    channel.sendall(Payload().frame({"details": details}))
    incoming = channel.makefile("rb")
    while lengths := incoming.read(LENGTHS.size):
        header_size, payload_size = LENGTHS.unpack(lengths)
        header = json.loads(incoming.read(header_size))
        payload = incoming.read(payload_size)
        if header.get("backtrace"):
            print_on_fatal_signal()
        for request in header["requests"]:
            arrays = unpack(request["arrays"], payload)
            for variant in request["variants"]:
                threads = traits.read(variant).threads
                if threads > most_threads:
                    most_threads = threads
                    _cap_address_space(cap and cap + threads * _POOLS * _STACK)
                outputs, answer = _answer(runtime, request["job"], arrays, variant)
                if threads > 1 and _leaks_threads(most_threads * _POOLS + _OTHER_THREADS):
                    answer["replace"] = True
                channel.sendall(outputs.frame(answer))


def _leaks_threads(most: int) -> bool:
    """A session that fails to load can keep its pool. Their stacks would add up until a later run cannot start one."""

    def has_too_many() -> bool:
        return os.path.isdir("/proc/self/task") and len(os.listdir("/proc/self/task")) > most

    if has_too_many():
        gc.collect()
    return has_too_many()


def _answer(
    runtime: Runtime, job: Mapping[str, Any], arrays: Mapping[str, Typed], variant: str
) -> tuple[Payload, dict[str, Any]]:
    payload = Payload()
    try:
        reply = _run(runtime, job, arrays, traits.read(variant))
        small, shapes = {}, dict(reply.shapes)
        for name, output in reply.outputs.items():
            if output.data.nbytes <= MAX_OUTPUT_BYTES:
                small[name] = output
            else:
                shapes[name] = output.dtype, output.data.shape
        observed = {"fusions": reply.fusions, "paths": reply.paths}
        return payload, {"status": "ok", "arrays": payload.add(small), "shapes": shapes, **observed}
    except Stopped as stop:
        header = {"status": stop.status, "message": str(stop), "phase": stop.phase, "replace": stop.replace}
        header["paths"] = stop.paths
    except MemoryError:
        header = {"status": "resource", "message": "out of memory", "replace": True}
    except Exception:
        header = {"status": "harness_error", "message": traceback.format_exc()}
    return Payload(), header


def _run(runtime: Runtime, job: Mapping[str, Any], arrays: Mapping[str, Typed], variant: traits.Traits) -> Reply:
    if variant.value_sets:
        return _run_value_sets(cast(TakesValueSets, runtime), job, arrays, variant.for_runtime)
    if not variant.guards_heap:
        return runtime.run(job, arrays, variant.for_runtime)
    assert guard_heap is not None
    guard_heap(True)
    try:
        return runtime.run(job, arrays, variant.for_runtime)
    finally:
        guard_heap(False)


def _run_value_sets(
    runtime: TakesValueSets, job: Mapping[str, Any], arrays: Mapping[str, Typed], variant: str
) -> Reply:
    """Each output comes back as a stack. In a bundle, a case that has fewer sets than another repeats some."""
    stacks = {name.removeprefix(VALUE_SETS): typed for name, typed in arrays.items() if name.startswith(VALUE_SETS)}
    sets = [
        {**arrays, **{name: Typed(dtype, data[at % len(data), ...]) for name, (dtype, data) in stacks.items()}}
        for at in range(max(len(data) for _, data in stacks.values()))
    ]
    runs = list(runtime.run_each(job, sets, variant))
    return Reply(
        {name: Typed(dtype, np.array([run[name].data for run in runs])) for name, (dtype, _) in runs[0].items()}
    )


def _address_cap(extra: int) -> int:
    """0 for none."""
    try:
        with open("/proc/self/statm") as statm:
            return extra and extra + int(statm.read().split()[0]) * resource.getpagesize()
    except OSError:
        return 0  # Not Linux. The harness still watches resident memory.


def _cap_address_space(cap: int) -> None:
    if cap:
        with contextlib.suppress(OSError, ValueError):  # A lower limit is in force.
            resource.setrlimit(resource.RLIMIT_AS, (cap, resource.getrlimit(resource.RLIMIT_AS)[1]))

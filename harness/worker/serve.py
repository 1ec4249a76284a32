"""A worker's life: say hello, then answer each request as soon as it has run."""

import json
import resource
import socket
import sys
import traceback
from collections.abc import Mapping
from typing import Any

from .backtrace import print_on_fatal_signal
from .runtime import MAX_OUTPUT_BYTES, Runtime, Stopped, Unavailable
from .wire import LENGTHS, Payload, Typed, unpack


def serve(module: Any, launch: Mapping[str, Any], channel: socket.socket) -> None:
    try:
        runtime: Runtime = module.start(launch["options"])
        hello = {"details": runtime.describe()}
    except Unavailable as error:
        channel.sendall(Payload().frame({"unavailable": str(error)}))
        return
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()  # Or every fork would repeat one sequence, and a flaky fault look steady.
    if launch["address_space"]:
        _cap_address_space(launch["address_space"])
    channel.sendall(Payload().frame(hello))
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
                channel.sendall(_answer(runtime, request["job"], arrays, variant))


def _answer(runtime: Runtime, job: Mapping[str, Any], arrays: Mapping[str, Typed], variant: str) -> bytes:
    payload = Payload()
    try:
        reply = runtime.run(job, arrays, variant)
        small, shapes = {}, dict(reply.shapes)
        for name, output in reply.outputs.items():
            if output.data.nbytes <= MAX_OUTPUT_BYTES:
                small[name] = output
            else:
                shapes[name] = output.dtype, output.data.shape
        observed = {"fusions": reply.fusions, "paths": reply.paths}
        return payload.frame({"status": "ok", "arrays": payload.add(small), "shapes": shapes, **observed})
    except Stopped as stop:
        header = {"status": stop.status, "message": str(stop), "phase": stop.phase, "replace": stop.replace}
        header["paths"] = stop.paths
    except MemoryError:
        header = {"status": "resource", "message": "out of memory", "replace": True}
    except Exception:
        header = {"status": "harness_error", "message": traceback.format_exc()}
    return Payload().frame(header)


def _cap_address_space(extra: int) -> None:
    try:
        with open("/proc/self/statm") as statm:
            mapped = int(statm.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + extra, resource.getrlimit(resource.RLIMIT_AS)[1]))
    except (OSError, ValueError):
        pass  # Not Linux, or a lower limit is in force. The harness still watches resident memory.

"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import io
import os
import sys
import time

BEGAN = time.monotonic()


def main() -> None:
    from .app import app

    # The oracle's matrices are small, and the workers already fill the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="convfuzz")
    except Exception as error:
        sys.exit(_explain(error))


def _explain(error: Exception) -> int:
    from traceback import print_exception

    from convfuzz.corpus.formats.errors import BadInput
    from convfuzz.harness.errors import HarnessFailure, UsageError
    from convfuzz.reports.text import printable

    if isinstance(error, UsageError | BadInput | HarnessFailure):
        print(f"convfuzz: {printable(str(error))}", file=sys.stderr)
        return 3 if isinstance(error, HarnessFailure) else 2
    print_exception(error)
    print("convfuzz: the harness itself failed, which is a bug in convfuzz", file=sys.stderr)
    return 3

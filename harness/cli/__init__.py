"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import gc
import os
import sys
import time
from traceback import print_exception

BEGAN = time.monotonic()
_ALLOCATIONS_PER_COLLECTION = 50_000
"""At the usual 700, collections take a sixth of the time of the imports."""


def main() -> None:
    """Python's own status for an exception is 1, which here means new causes, so every import happens in the `try`."""
    try:
        _run_guarded()
    except SystemExit as ending:
        # Typer turns an EOFError into status 1, and any module may call `sys.exit` while it loads.
        if ending.code in (0, 2, 3) or ending.code == getattr(ending.__context__, "exit_code", None):
            raise
        _fail(ending)
    except Exception as error:
        _fail(error)


def _run_guarded() -> None:
    from . import streams

    streams.guard()
    try:
        _run()
    except SystemExit as ending:
        if streams.explain_lost_output() and not ending.code:
            sys.exit(2)
        raise


def _run() -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    from .app import app

    # The oracle's matrices are small, and the workers already fill the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="convfuzz")
    except Exception as error:
        from convfuzz.corpus.formats.errors import BadInput
        from convfuzz.harness.errors import HarnessFailure, UsageError
        from convfuzz.reports.text import printable

        if not isinstance(error, UsageError | BadInput | HarnessFailure):
            raise
        print(f"convfuzz: {printable(str(error))}", file=sys.stderr)
        sys.exit(3 if isinstance(error, HarnessFailure) else 2)


def _fail(error: BaseException) -> None:
    print_exception(error)
    print("convfuzz: the harness itself failed, which is a bug in convfuzz or its installation", file=sys.stderr)
    sys.exit(3)

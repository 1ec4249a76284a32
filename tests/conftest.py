import os
import tempfile

from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Or what a test finds, and the time that it takes, would depend on the processor. test_spread.py lifts both.
os.environ["CONVFUZZ_INSTRUCTION_SETS"] = "none"
os.environ["CONVFUZZ_MAX_THREADS"] = "3"
os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", os.path.join(tempfile.gettempdir(), "convfuzz-tests-hypothesis"))

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

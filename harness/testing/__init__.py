"""convfuzz inside another project's pytest suite."""

from .assertion import assert_conforms
from .functions import call_function, function_cases
from .suite import conformance_tests

__all__ = ["assert_conforms", "call_function", "conformance_tests", "function_cases"]

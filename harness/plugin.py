"""The installed pytest plugin. It adds flags for `conformance_tests`, and imports nothing else of convfuzz."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("convfuzz", "tests made by convfuzz.harness.testing.conformance_tests")
    group.addoption("--convfuzz-cases", type=int, metavar="N", help="distinct cases per test")
    group.addoption("--convfuzz-seed", type=int, metavar="N", help="the seed of the cases")
    group.addoption("--convfuzz-out", metavar="DIR", help="keep each test's results in a folder under DIR")

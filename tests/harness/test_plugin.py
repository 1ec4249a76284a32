import subprocess
import sys

from faulty import plant, results_in


def pytest_in(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout


def test_a_suite_gets_readable_items_whose_failures_show_the_finding(tmp_path):
    plant(tmp_path, "if group > 1 and bias: y = y + 1")
    (tmp_path / "test_runtime.py").write_text(
        "from convfuzz.harness.testing import conformance_tests\n"
        "test_ops = conformance_tests('onnx:planted.py', ops=['Conv', 'Flatten', 'Im2Col'])\n"
    )
    output = pytest_in(tmp_path, "-n", "2", "-k", "valid", "--convfuzz-cases=100", "--convfuzz-out=kept")
    assert "FAILED test_runtime.py::test_ops[onnx:planted.py-Conv-valid]" in output
    assert "PASSED test_runtime.py::test_ops[onnx:planted.py-Flatten-valid]" in output
    assert "SKIPPED test_runtime.py::test_ops[onnx:planted.py-Im2Col-valid]" in output
    assert "[wrong_result] Conv returns values that are off by 1 with groups ≥ 2 and a bias" in output
    assert len(list(tmp_path.glob("kept/*/findings/*/repro.py"))) == 1


def test_a_backend_with_corpus_entries_passes_on_its_known_defects(tmp_path):
    (tmp_path / "test_runtime.py").write_text(
        "from convfuzz.harness.testing import conformance_tests\n"
        "test_ops = conformance_tests('ort-cpu', ops=['Flatten', 'Col2Im'], cases=20, fail_on='wrong_dtype')\n"
    )
    assert "4 passed" in pytest_in(tmp_path, "--convfuzz-out=kept")
    assert results_in(tmp_path / "kept" / "test_ops-ort-cpu-Col2Im-valid")["replays"]


def test_a_suite_that_does_not_ask_for_convfuzz_loads_only_the_flags(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_modules():\n"
        "    ours = sorted(name for name in sys.modules if name.startswith(('convfuzz', 'onnx', 'torch')))\n"
        "    assert ours == ['convfuzz', 'convfuzz.harness', 'convfuzz.harness.plugin']\n"
    )
    assert "1 passed" in pytest_in(tmp_path)

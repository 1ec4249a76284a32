import signal
import subprocess
import sys

import numpy as np
import pytest

from convfuzz.harness.adapter import script
from convfuzz.harness.adapter.templating import Templates
from convfuzz.oracles import Expected
from convfuzz.oracles.model.dtypes import DTYPES

CHECKS = Templates(script.__package__).get_template("checks.py.j2").module


def run(source, **variables):
    exec(source, {"np": np, **variables})


def assert_round_trip(array):
    source, scope = f"back = {script.literal(array)}", {"np": np}
    exec(script.with_standard_imports(source), scope)
    back = scope["back"]
    wanted = script.widened(array)
    assert (back.dtype, back.shape) == (wanted.dtype, wanted.shape)
    assert back.flags.writeable
    known = wanted == wanted
    assert np.array_equal(known, back == back)
    assert back[known].tobytes() == wanted[known].tobytes()


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("dtype", DTYPES)
def test_literals_give_back_any_bit_pattern(dtype):
    random = np.random.default_rng(0)
    for shape in (), (0, 2), (3,), (2, 2), (2, 3, 20), (30, 30):
        size = int(np.prod(shape)) * DTYPES[dtype].itemsize
        top = {"bool": 2, "int2": 4, "uint2": 4, "int4": 16, "uint4": 16}.get(dtype, 256)
        assert_round_trip(random.integers(0, top, size, np.uint8).view(DTYPES[dtype]).reshape(shape))


@pytest.mark.parametrize(
    "array",
    [
        np.array([np.nan, -0.0, 0.0, np.inf, -np.inf, 1e-45, 0.1], np.float32),
        np.array([-(2**63), 2**63 - 1]),
        np.array([2**64 - 1, 0], np.uint64),
        np.array([0.0] * 5 + [-0.0]),
        np.full((2, 5), -0.0),
        np.arange(1, 13, dtype=np.float16).reshape(3, 4),
    ],
)
def test_literals_keep_special_values(array):
    assert_round_trip(array)


@pytest.mark.parametrize("array", [np.ones((70, 1000)), np.arange(70_000.0), np.resize([1, -2, 3], (70, 1000))])
def test_large_regular_arrays_take_one_line(array):
    assert len(script.literal(array)) < 100
    assert_round_trip(array)


@pytest.mark.parametrize("odd", [0, 300, 40_000, 0.5, -0.0, np.nan])
def test_a_layer_of_whole_numbers_is_packed_tightly_and_exactly(odd):
    plane = np.random.default_rng(0).integers(-9, 9, (56, 56))
    array = (plane * np.resize([1, 2, 3], (64, 1, 1))).astype(np.float32)
    array[-1, -1, -1] = odd
    assert_round_trip(array)
    assert (len(script.literal(array)) < 25_000) is (str(odd) in ("0", "300"))


def test_foreign_text_stays_in_its_comment():
    text = "coding: utf-7\nraise SystemExit\rraise SystemExit\x00\x1b[2J\ud800\u2028raise SystemExit " + "x" * 300
    source = script.comment(text)
    assert all(line.startswith("#") for line in source.splitlines())
    assert "coding:" not in source
    assert compile(source.encode(), "repro.py", "exec").co_names == ()


def test_foreign_text_stays_in_its_slash_comment():
    source = script.slash_comment("joins the next line \\\nso does ??/\n</script><!-- \u2028throw 1")
    assert all(line.startswith("//") and not line.endswith(("\\", "??/")) for line in source.splitlines())
    assert "</" not in source
    assert "<!" not in source


def test_the_exact_check_tells_shape_and_values():
    right = np.array([[1, np.nan, 0]], np.float32)
    source = CHECKS.check("y", Expected("float32", (1, 3), right), "y")
    run(source, y=np.array([[1, np.nan, -0.0]], np.float32))
    for wrong in right[0], right + 1:
        with pytest.raises(AssertionError):
            run(source, y=wrong)


def test_the_bounded_check_allows_the_bound_and_no_more():
    values, bound = np.array([1, np.inf, np.nan, 5]), np.array([0.125, 0, 0, np.inf])
    source = CHECKS.check("y", Expected("float32", (4,), values, bound), "y")
    run(source, y=np.array([1.125, np.inf, np.nan, np.nan], np.float32))
    for wrong in [1.13, np.inf, np.nan, 5], [np.nan, np.inf, np.nan, 5], [1, 0, np.nan, 5], [1, np.inf, 0, 5]:
        with pytest.raises(AssertionError):
            run(source, y=np.array(wrong, np.float32))


def test_the_palette_check_finds_a_stray_value():
    source = CHECKS.check_palette("y", np.array([1, 2, np.nan]))
    run(source, y=np.array([2, np.nan]))
    with pytest.raises(AssertionError):
        run(source, y=np.array([2, 3.0]))
    with pytest.raises(AssertionError):
        run(CHECKS.check_palette("y", np.array([1.0, 2.0])), y=np.array([2, np.nan]))


def test_only_the_standard_modules_in_use_are_imported():
    source = "sys.exit(x.ctypes.data, mmap.PAGESIZE, '/src/types.h')"
    assert script.with_standard_imports(source) == f"import mmap\nimport sys\n\n{source}"


def status_of(source):
    source = script.with_standard_imports(source)
    return subprocess.run([sys.executable, "-c", source], capture_output=True, check=False).returncode


def test_the_watchdog_ends_a_hang():
    assert status_of(f"{CHECKS.watchdog(0.1)}\nwhile True: pass") == 1


@pytest.mark.parametrize(("at_end", "index", "status"), [(True, 2, 0), (True, 3, -signal.SIGSEGV)])
def test_the_fence_snippet_faults_only_outside_the_array(at_end, index, status):
    read = f"x = fenced(np.ones(3, np.uint8), {at_end}); ctypes.string_at(x.ctypes.data + {index}, 1)"
    assert status_of(f"import numpy as np\n{CHECKS.fence()}\n{read}") == status

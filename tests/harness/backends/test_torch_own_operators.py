"""The operators that only torch has, against the real library."""

from dataclasses import replace
from math import prod

import numpy as np
import pytest
from faulty import campaign, started
from small_cases import line, of, ones, single

from convfuzz.harness.adapter import Outcome, Output, Variant
from convfuzz.harness.backends.registry import BUILT_IN, BackendSpec
from convfuzz.harness.backends.torch.translate import translate
from convfuzz.harness.backends.torch.worker.steps import placement, statement
from convfuzz.harness.execution.judging import Failure, JudgedCase
from convfuzz.harness.triage.identify.error_patterns import Errors, value_claim
from convfuzz.harness.triage.identify.measures import Measures
from convfuzz.harness.triage.shrink.mutations import mutations_of
from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles import Valid, judge
from convfuzz.oracles.model import Expected
from convfuzz.oracles.operators import OPERATORS
from convfuzz.strategies.batches import draw_batch

OWN = [*(operator.name for operator in OPERATORS.values() if operator.dims), "TensorUnfold"]


@pytest.fixture(scope="module")
def cpu():
    with started("torch-cpu") as backend:
        yield backend


def drawn(op, count, only="valid"):
    return draw_batch(1, 0, count, [(op,)], only)


def is_sound(case):
    """Clear of torch's defects: an Lp pool's negative inputs, zeros and overhangs, and a 3-D pool's most windows."""
    attrs, x = case.nodes[0].attrs, case.tensors["x"]
    if "norm_type" in attrs:
        p = attrs["norm_type"]
        has_any_sign = p in (1, 2, 4, np.inf, -np.inf)
        return not attrs.get("ceil_mode") and (has_any_sign or (x.data.astype(np.float64) > 0).all())
    axes = zip(x.shape[::-1], attrs["kernel_shape"][::-1], judge(case).outputs["y"].shape[::-1], strict=False)
    return len(attrs["kernel_shape"]) == 2 or all(kernel + count <= size for size, kernel, count in axes)


@pytest.mark.parametrize("op", ["FractionalMaxPool", "TorchLpPool"])
def test_torch_agrees_with_the_oracle_on_values_indices_and_gradients(cpu, op):
    cases = [case for case in drawn(op, 90) if case.tensors["x"].data.size < 2000 and is_sound(case)]
    results = [trial.result for trial in cpu.examine([JudgedCase(case) for case in cases])]
    assert set(results) <= {"pass", "inconclusive", "unsupported"}
    assert results.count("pass") > 0.8 * len(cases) > 15
    assert any(case.upstream for case in cases)


def test_a_fractional_power_of_a_negative_input_is_reported_in_torchs_words(tmp_path):
    case = single("TorchLpPool", line(-3, 4), norm_type=2.5, kernel_shape=(2,), strides=(2,))
    assert statement(translate(case, judge(case)).job["steps"][0]) == "y = F.lp_pool1d(i0, 2.5, 2)"
    (finding,) = campaign("torch-cpu", tmp_path, replay=[case]).findings
    assert finding.summary == (
        "F.lp_pool1d returns NaN or infinity with norm_type odd, fractional or < 1 and negative values"
    )


@pytest.mark.parametrize("name", [name for name in BUILT_IN if not name.startswith("torch")])
def test_every_other_backend_declines_them(name):
    adapter = BackendSpec(name, name).sketch()
    for op in OWN:
        (case,) = drawn(op, 1)
        with pytest.raises(Unsupported):
            adapter.request(case, judge(case, values=False))


def test_a_transposed_tensor_has_its_last_two_axes_swapped_in_memory():
    assert placement((2, 3, 4), "transposed") == (24, (12, 1, 3), 0)


def test_the_kinds_of_input_in_public_reports_are_drawn():
    kinds = set()
    for case in drawn("AdaptiveMaxPool", 300, None):
        if (x := case.tensors.get("x")) is None:
            continue
        attrs = case.nodes[0].attrs
        output = attrs.get("output_size", (1,))
        holds = {
            "no sizes": not output,
            "an empty output": 0 in output,
            "a vast output": prod(output) > 2**63,
            "unbatched": attrs.get("dims") == x.rank - 1,
            "transposed, with indices": x.layout == "transposed" and len(case.outputs) == 2,
            "all -inf": x.data.size > 1 and (x.data.astype(np.float64) == -np.inf).all(),
            "beyond float32": any(2**24 < a * b < 2**31 for a, b in zip(x.shape[::-1], output[::-1], strict=False)),
        }
        kinds |= {kind for kind, is_so in holds.items() if is_so}
    assert kinds == holds.keys()


@pytest.mark.parametrize("op", OWN)
def test_the_cures_keep_a_case_valid(op):
    cured = set()
    for case in drawn(op, 12):
        if case.nodes[0].attrs.get("ceil_mode"):
            continue  # Its window may be longer than the input, and then fits with no lower stride.
        measures = Measures(JudgedCase(case))
        for name, cure in measures.cures().items():
            is_sure = name.endswith(
                ("unbatched", "windows", "enlarging", "negative x", "batch", "channels", "stride", "step")
            )
            if is_sure and cure.applies(measures.get(name)):
                ways = map(JudgedCase, measures.changed(name, cure.plain))
                assert cure.plain in [Measures(way).get(name) for way in ways if isinstance(way.verdict, Valid)], name
                cured.add(name)
    assert cured


def test_shrinking_gives_an_lp_pool_no_negative_input_that_it_lacked():
    mutations = mutations_of(single("TorchLpPool", line(0, 0), norm_type=0.5, kernel_shape=(2,))).values()
    simpler = [case for each in mutations for value in each.simpler for case in each.candidates(value)]
    assert len(simpler) > 5
    assert not any((case.tensors["i0"].data < 0).any() for case in simpler if "i0" in case.tensors)


def test_unpooling_indices_follow_a_change_of_size():
    case = replace(next(case for case in drawn("TorchMaxUnpool", 20) if case.tensors["x"].shape[-1] > 4), rerun={})
    mutation = mutations_of(case)[f"the size of x's axis {case.tensors['x'].rank - 1}"]
    smaller = next(mutation.candidates(3))
    assert smaller.tensors["indices"].shape[-1] == 3
    assert isinstance(judge(smaller), Valid)


@pytest.mark.parametrize(("got", "claim"), [([np.inf] * 3, "non-finite"), ([101, 202, 303], ""), ([0] * 3, "zeros")])
def test_a_16_bit_sum_that_drifts_or_overflows_bears_out_no_other_pattern(got, claim):
    right = Expected("bfloat16", (3,), np.array([100.0, 200, 300]), np.full(3, 0.5))
    outcome = Outcome("ok", outputs={"y": Output("bfloat16", (3,), of(got, "bfloat16"))})
    assert (
        value_claim([Errors(Failure("wrong_value", Variant("native"), outcome, output="y", expected=right))]) == claim
    )


def test_a_kernel_of_zero_is_mended_without_growing_the_input():
    case = single("FractionalMaxPool", ones(1, 1, 1, 1), ones(1, 1, 2) / 2, kernel_shape=(0, 0), output_size=(1, 1))
    mended = list(mutations_of(case)["FractionalMaxPool's kernel_shape[1]"].candidates(1))
    assert {each.tensors["i0"].shape for each in mended} == {(1, 1, 1, 1)}

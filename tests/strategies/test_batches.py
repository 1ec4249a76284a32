import os
import subprocess
import sys
from collections import Counter
from functools import cache
from math import prod

import numpy as np
import pytest

from convfuzz.harness.campaign.tags import TAGS, tags
from convfuzz.oracles import Invalid, Rule, Unspecified, Valid, judge
from convfuzz.oracles.model.zones import Zone
from convfuzz.oracles.operators import operator_of
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS, GRAPHS, VENDOR_CHAINS, chain_of

ANY = "dtype-allowed input-count"
STEPS = "attr-length stride-positive dilation-positive kernel-positive size-overflow"
WINDOW = f"{ANY} {STEPS} input-rank auto-pad-value output-negative"
PADS = "pads-nonnegative auto-pad-with-pads"
WEIGHTS = f"{WINDOW} dtype-match weight-rank channel-match group-positive group-divides kernel-shape-match"
COLUMNS = f"{ANY} {STEPS} pads-nonnegative im2col-rank im2col-nonempty im2col-one-block"
BLOCKS = f"{ANY} attr-required input-rank mode-value blocksize-positive blocksize-divides"
QUANTISERS = f"{ANY} dtype-match axis-range quant-pair-shape quant-param-length"
PLANES = f"{ANY} attr-required input-rank attr-length output-negative"
RULES = {
    "Conv": f"{WEIGHTS} {PADS} bias-shape",
    "ConvTranspose": f"{WEIGHTS} {PADS} bias-shape output-padding-range output-shape-length output-shape-nonnegative",
    "ConvTransposeWithDynamicPads": f"{WEIGHTS} bias-shape output-padding-range dynamic-pads-shape",
    "ConvInteger": f"{WEIGHTS} {PADS} quant-param-length",
    "QLinearConv": f"{WEIGHTS} {PADS} bias-shape quant-param-length quant-pair-shape",
    "MaxPool": f"{WINDOW} {PADS} attr-required",
    "AveragePool": f"{WINDOW} {PADS} attr-required",
    "LpPool": f"{WINDOW} {PADS} attr-required",
    "Pad": f"{ANY} dtype-match attr-required pad-length mode-value pad-value-scalar axis-range output-negative "
    "size-overflow",
    "Im2Col": f"{COLUMNS} attr-required",
    "AdaptiveAvgPool": f"{PLANES} size-overflow",
    "AdaptiveMaxPool": f"{PLANES} size-overflow",
    "FractionalMaxPool": f"{PLANES} dtype-match kernel-positive fractional-fit samples-shape",
    "TorchLpPool": f"{PLANES} kernel-positive stride-positive norm-nonzero",
    "TorchMaxUnpool": f"{PLANES} kernel-positive stride-positive pads-nonnegative size-overflow unpool-indices-shape "
    "unpool-index-range unpool-output-size",
    "TensorUnfold": f"{ANY} attr-required axis-range stride-positive slice-fits",
    "TorchAvgPool": f"{ANY} divisor-nonzero",
    "IntegerMaxPool": f"{ANY} kernel-positive",
    "ComplexConv": "weight-rank channel-match group-positive group-divides bias-shape",
    "ComplexConvTranspose": "weight-rank channel-match group-positive group-divides bias-shape",
    "Col2Im": f"{COLUMNS} input-rank output-negative col2im-channels col2im-blocks",
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"), f"{ANY} input-rank"),
    "MaxUnpool": f"{PLANES} kernel-positive stride-positive pads-nonnegative size-overflow unpool-indices-shape "
    "unpool-index-range target-length",
    "DeformConv": f"{ANY} attr-length stride-positive dilation-positive kernel-positive input-rank output-negative "
    "weight-rank channel-match group-positive group-divides pads-nonnegative bias-shape offset-group input-shape",
    "CausalConvWithState": f"{ANY} dtype-match input-rank weight-rank channel-match kernel-positive dilation-positive "
    "size-overflow bias-shape activation-value input-shape",
    "CenterCropPad": f"{ANY} axis-range target-length output-negative size-overflow",
    "DynamicQuantizeLinear": ANY,
    **dict.fromkeys(("FusedConv", "NhwcFusedConv"), f"{WEIGHTS} {PADS} bias-shape activation-value input-shape"),
    "NhwcConv": f"{WEIGHTS} {PADS} bias-shape",
    "NhwcMaxPool": f"{WINDOW} {PADS} attr-required",
    "QLinearAveragePool": f"{PLANES} {PADS} stride-positive kernel-positive quant-pair-shape quant-param-length",
    "QLinearGlobalAveragePool": f"{ANY} dtype-match input-rank quant-pair-shape quant-param-length",
    "UnfoldTensor": f"{ANY} attr-required axis-range stride-positive slice-fits",
    "DepthToSpace": BLOCKS,
    "SpaceToDepth": BLOCKS,
    "Flatten": f"{ANY} axis-range",
    "Reshape": f"{ANY} reshape-count reshape-one-inferred reshape-allowzero reshape-dim-value",
    "QuantizeLinear": QUANTISERS,
    "DequantizeLinear": QUANTISERS,
}


def judged(cases):
    return [(case, judge(case, values=False)) for case in cases]


@cache
def campaign():
    return judged(case for index in range(32) for case in draw_batch(0, index, 256, CHAINS, None))


def seek(wanted, chains, found_in):
    """What is still missing of `wanted` after a bounded number of adversarial batches."""
    for index in range(20):
        for _, verdict in judged(draw_batch(0, index, 128, chains, "adversarial")):
            wanted = wanted - found_in(verdict)
        if not wanted:
            break
    return wanted


def test_the_table_of_rules_is_complete():
    assert {slug for slugs in RULES.values() for slug in slugs.split()} == set(Rule)
    assert set(RULES) == {chain[0] for chain in CHAINS if len(chain) == 1 and chain not in GRAPHS}


@pytest.mark.parametrize("op", RULES)
def test_each_rule_is_broken_alone_on_every_operator_that_has_it(op):
    def alone(verdict):
        return set(verdict.rules) if isinstance(verdict, Invalid) and len(verdict.rules) == 1 else set()

    assert not seek(set(RULES[op].split()), [(op,)], alone)


def test_every_grey_zone_of_an_operator_is_reached():
    of_malformed_models = {
        *(Zone.UNKNOWN_OPERATOR, Zone.UNKNOWN_OPSET, Zone.UNKNOWN_TYPE, Zone.WIRING, Zone.ATTRIBUTE_TYPE),
        *(Zone.COMPUTED_PARAMETER, Zone.SECOND_RUN, Zone.TRAINING, Zone.PAD_NO_ZERO, Zone.CAST_TYPE, Zone.RESIZE_FORM),
    }

    def reason(verdict):
        return {verdict.reason} if isinstance(verdict, Unspecified) else set()

    missing = set(Zone) - of_malformed_models - {found for _, verdict in campaign() for found in reason(verdict)}
    missing -= {Zone.SAMPLE_RANGE, Zone.RATIO_RANGE, Zone.NAN_NORM, Zone.NO_SUCH_FUNCTION}  # See test_torch_operators.
    ops = "FusedConv", "QuantizeLinear", "Col2Im", "Reshape", "BatchToSpace", "ConvTranspose", "MaxUnpool"
    assert not seek(missing, [(op,) for op in ops], reason)


@pytest.mark.parametrize("chain", CHAINS + VENDOR_CHAINS, ids="+".join)
def test_a_valid_batch_holds_only_valid_cases_of_its_chain(chain):
    for case, verdict in judged(draw_batch(1, 0, 100, [chain], "valid")):
        assert isinstance(verdict, Valid), case
        assert chain_of(case) == chain


def test_a_batch_is_the_same_in_another_process_which_writes_nothing(tmp_path):
    script = (
        "from convfuzz.strategies.batches import draw_batch; from convfuzz.strategies.catalog import CHAINS\n"
        "for case in draw_batch(7, 3, 200, CHAINS, None): print(case.digest.hex())"
    )
    env = {name: value for name, value in os.environ.items() if name != "HYPOTHESIS_STORAGE_DIRECTORY"}
    other = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True, check=True
    )
    assert other.stdout.split() == [case.digest.hex() for case in draw_batch(7, 3, 200, CHAINS, None)]
    assert not list(tmp_path.iterdir())


def test_seeds_and_indices_give_different_cases():
    batches = [set(draw_batch(seed, index, 50, CHAINS, None)) for seed, index in ((0, 0), (0, 1), (1, 0))]
    assert len(set.union(*batches)) == 150


@pytest.mark.parametrize("count", [0, 1, 9, 50])
def test_small_batches_take_turns_over_all_chains(count):
    batches = [draw_batch(0, index, count, CHAINS, None) for index in range(-(-len(CHAINS) // max(count, 1)))]
    assert all(len(batch) == count for batch in batches)
    assert {chain_of(case) for batch in batches for case in batch} == (set(CHAINS) if count else set())


def test_a_campaign_is_varied_and_mostly_valid():
    cases = [case for case, _ in campaign()]
    assert len({case.geometry for case in cases}) > 0.95 * len(cases)
    valid = [case for case, verdict in campaign() if isinstance(verdict, Valid)]
    assert 0.55 < len(valid) / len(cases) < 0.65
    floats = Counter(case.tensors["x"].dtype for case in valid if "float" in case.tensors["x"].dtype)
    assert 0.5 < floats["float32"] / floats.total() < 0.7


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "float64"])
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_each_gradient_of_a_convolution_has_a_share_in_every_type(op, dtype):
    valid = [case for case, verdict in campaign() if isinstance(verdict, Valid) and op in case.ops]
    trained = [case for case in valid if case.upstream and case.upstream.dtype == dtype]
    with_bias = [case for case in trained if "bias" in case.tensors]
    # The rarest share is about 2%, which is a dozen cases here. Any change to the draws may halve so small a count.
    assert len(trained) > len(with_bias) > 0.005 * len(valid)
    assert {"contiguous", "channels_last"} <= {case.upstream.layout for case in trained}


def test_valid_cases_show_every_tag_and_opset_of_change():
    valid = [(case, verdict) for case, verdict in campaign() if isinstance(verdict, Valid)]
    seen = {tag for case, verdict in valid for tag in tags(case, verdict)}
    apart = ("opset", "dtype", "verdict", "channels: 0", "style")
    assert {tag for tag in TAGS if not tag.startswith(apart)} <= seen
    for op in "Conv", "ConvTranspose", "Pad", "MaxPool", "AveragePool", "LpPool":
        cases = [case for case, _ in valid if case.ops == (op,)]
        changes = operator_of(cases[0].nodes[0]).opsets
        assert {max(since for since in changes if since <= case.opset) for case in cases} == set(changes)


def test_valid_cases_of_a_batch_share_a_few_opsets():
    opsets = Counter(case.opset for case in draw_batch(0, 0, 256, CHAINS, "valid"))
    assert sum(count for _, count in opsets.most_common(4)) > 240


def test_no_case_is_merely_slow():
    for case, verdict in campaign():
        sizes = [tensor.data.size for tensor in case.tensors.values()]
        assert max(sizes, default=0) <= 300_000
        assert sum(sizes) <= 600_000
        assert not any(10**6 < prod(shape) < 10**12 for shape in verdict.shapes.values())


@pytest.mark.parametrize(("chains", "message"), [([], "no operator"), ([("Relu", "Conv")], r"Relu\+Conv")])
def test_chains_without_a_strategy_are_refused(chains, message):
    with pytest.raises(ValueError, match=message):
        draw_batch(0, 0, 10, chains, None)


def test_half_precision_convolutions_of_small_integers_are_exact_in_both_directions():
    exact = Counter()
    for case in draw_batch(1, 0, 600, [("Conv",), ("ConvTranspose",)], "valid"):
        x = case.tensors["x"]
        if x.dtype in ("float16", "bfloat16") and np.isin(x.data.astype(np.float64), range(-9, 10)).all():
            for name, expected in judge(case).outputs.items():
                exact[name.startswith("gradient"), expected.bound is None] += 1
    for is_gradient in False, True:
        assert exact[is_gradient, True] > max(40, 20 * exact[is_gradient, False])

"""Chains between DequantizeLinear and QuantizeLinear, as calls of torch's quantised engines."""

from dataclasses import replace

import numpy as np
import pytest
from faulty import campaign, started
from test_torch_reproducers import status_of

from convfuzz.harness.adapter import Symptom
from convfuzz.harness.adapter.saturation import factors_of
from convfuzz.harness.backends.torch.cpu import TorchCpu
from convfuzz.harness.backends.torch.engines import engines_for
from convfuzz.harness.backends.torch.translate import translate
from convfuzz.harness.backends.torch.worker.steps import Step
from convfuzz.harness.execution.judging import Failure, JudgedCase
from convfuzz.harness.triage.probing import Answer, Prober
from convfuzz.oracles import Case, Node, Tensor, judge
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS

QUANTISED = [chain for chain in CHAINS if len(chain) > 2 or chain == ("QLinearConv",)]
ENGINES = {"fbgemm", "qnnpack", "onednn", "x86"}


@pytest.fixture(scope="module")
def cpu():
    with started("torch-cpu") as backend:
        yield backend


def chain(op, *followers, x=(1, 2, 4, 4), w=None, attrs=None, peak=9, **changed):
    """`changed` replaces any tensor. Scales are 1 and zero points 0."""
    random = np.random.default_rng(0)
    arrays = {"x": random.integers(0, peak, x, np.uint8, endpoint=True), "y_zero_point": np.uint8(0)}
    if w:
        arrays["w"] = random.integers(-3, 3, w, np.int8, endpoint=True)
    arrays |= {f"{name}_scale": np.float32(1) for name in ("x", "w", "y", "operand")} | changed
    nodes = []
    for name in {"x", "w", "operand", "bias"} & arrays.keys():
        inputs = tuple(part for part in (name, f"{name}_scale", f"{name}_zero_point") if part in arrays)
        axis = {"axis": int(op == "ConvTranspose")} if arrays[f"{name}_scale"].ndim else {}
        nodes.append(Node("DequantizeLinear", inputs, (f"real_{name}",), axis))
    nodes.sort(key=lambda node: node.inputs, reverse=True)
    nodes.append(Node(op, tuple(f"real_{name}" for name in ("x", "w", "bias") if name in arrays), (op,), attrs or {}))
    for each in followers:
        nodes.append(Node(each, nodes[-1].outputs + ("real_operand",) * (each == "Add"), (each,)))
    nodes.append(Node("QuantizeLinear", (*nodes[-1].outputs, "y_scale", "y_zero_point")))
    read = {name for node in nodes for name in node.inputs}
    tensors = {name: Tensor(np.asarray(data), constant=name != "x") for name, data in arrays.items() if name in read}
    return Case(tuple(nodes), tensors, 19)


def calls(case):
    return [step.function.rpartition(".")[2] for step in translate(case, judge(case)).job["steps"] if step.tested]


def engines(case, vnni=False):
    return engines_for(case, judge(case), {"quantised engines": " ".join(ENGINES)}, vnni=vnni).keys()


SQUARE, WINDOW = (2, 2, 1, 1), {"kernel_shape": (2, 2)}
SHORTCUT = np.ones((1, 2, 4, 4), np.uint8)
FULL_WEIGHT = np.full(SQUARE, -128, np.int8)


@pytest.mark.parametrize(
    ("case", "made"),
    [
        (chain("Conv", w=SQUARE), ["conv2d"]),
        (chain("Conv", "Relu", x=(1, 2, 4), w=(3, 2, 2)), ["conv1d_prepack", "conv1d_relu"]),
        (chain("Conv", "Add", "Relu", w=SQUARE, operand=SHORTCUT), ["conv2d_prepack", "conv2d_add_relu"]),
        (
            chain("ConvTranspose", x=(1, 2, 1, 2, 3), w=(2, 3, 1, 2, 2)),
            ["conv_transpose3d_prepack", "conv_transpose3d"],
        ),
        (chain("AveragePool", attrs=WINDOW), ["avg_pool2d"]),
    ],
)
def test_a_chain_is_one_quantised_call(case, made):
    assert calls(case) == made


@pytest.mark.parametrize(
    "case",
    [
        chain("AveragePool", attrs=WINDOW, y_scale=np.float32(2)),
        chain("MaxPool", attrs=WINDOW, x_scale=np.float32(-1), y_scale=np.float32(-1)),
        chain("Conv", "Add", w=SQUARE, operand=SHORTCUT[..., :1]),
        chain("ConvTranspose", w=(2, 2, 1, 1), w_scale=np.float32([1, 2]), attrs={"group": 2}),
        chain("Conv", w=(2, 3, 1, 1)),
    ],
    ids=["another scale", "negative scale", "broadcast", "scales that groups share", "invalid"],
)
def test_a_chain_that_no_quantised_call_means_runs_on_floats(case):
    assert calls(case)[0] == "dequantize"
    assert engines_for(case, judge(case), {}, vnni=True) is None


@pytest.mark.parametrize("ops", QUANTISED, ids="+".join)
def test_generated_chains_reach_the_quantised_kernels_and_agree_with_the_oracle(cpu, ops):
    """Each engine has defects of its own, but a wrong translation would fail on all."""
    cases = [case for case in draw_batch(1, 0, 30, [ops], "valid") if case.tensors["x"].data.size < 3000]
    trials = [trial for trial in cpu.examine(list(map(JudgedCase, cases))) if trial.is_judged]
    fused = [trial for trial in trials if "dequantize" not in calls(trial.judged.case)]
    agreed = [trial for trial in fused if len(trial.failures) < len(trial.runs)]
    assert len(agreed) >= 0.85 * len(fused) >= 6


def test_an_engine_is_sent_the_full_range_only_where_it_is_exact():
    full = chain("Conv", w=SQUARE, peak=255, x_zero_point=np.uint8(255))
    assert engines(full) == ENGINES
    full = replace(full, tensors={**full.tensors, "w": Tensor(FULL_WEIGHT)})
    assert (engines(full), engines(full, vnni=True)) == ({"qnnpack"}, {"qnnpack", "onednn"})


@pytest.mark.parametrize(
    ("x", "zero_point", "saturates"),
    [
        (np.uint8(128), None, False),
        (np.uint8(129), None, True),
        (np.uint8(1), np.uint8(200), True),
        (np.int8(0), None, False),
        (np.int8(1), None, True),
    ],
)
def test_saturation_follows_from_the_largest_unsigned_input_and_the_largest_weight(x, zero_point, saturates):
    case = chain("Conv", w=SQUARE, **({} if zero_point is None else {"x_zero_point": zero_point}))
    changed = {"x": Tensor(np.full((1, 2, 4, 4), x)), "w": Tensor(FULL_WEIGHT)}
    (factors,) = factors_of(replace(case, tensors={**case.tensors, **changed}))
    assert factors.may_saturate == saturates


def test_an_engine_is_not_sent_what_it_says_it_does_not_take():
    assert engines(chain("Conv", w=SQUARE, w_zero_point=np.int8(1))) == ENGINES - {"onednn"}
    assert engines(chain("Conv", "Add", w=SQUARE, operand=SHORTCUT)) == {"onednn"}
    assert engines(chain("ConvTranspose", w=SQUARE, w_scale=np.float32([1, 2]))) == {"qnnpack"}
    between_steps = {"bias": np.int32([1, 2]), "bias_scale": np.float32(0.5)}
    assert engines(chain("Conv", w=SQUARE, **between_steps)) == ENGINES - {"qnnpack"}


def test_a_change_that_the_failing_engine_does_not_take_is_no_cure(cpu):
    judged = JudgedCase(chain("Conv", w=SQUARE))
    variant, outcome = cpu.probe(judged, variant="quantised-onednn").runs[-1]
    prober = Prober(cpu, judged, Failure("wrong_value", variant, outcome))
    assert prober.run(chain("Conv", w=(3, 2, 1, 1))).answer is Answer.PASSES
    assert prober.run(chain("Conv", w=SQUARE, w_zero_point=np.int8(1))).answer is Answer.SILENT


def test_a_planted_fault_is_shrunk_and_named_by_its_call_and_its_engines(tmp_path, monkeypatch):
    translated = TorchCpu.request

    def request(adapter, case, verdict):
        sent = translated(adapter, case, verdict)
        if "conv_transpose1d" in calls(case) or "conv_transpose2d" in calls(case):
            inputs, outputs = case.tensors["w"].shape[:2]
            if 1 < inputs != outputs > 1:
                sent.job["steps"].append(Step(("y",), "torch.bitwise_not", ("y",), {}, False))
        return sent

    monkeypatch.setattr(TorchCpu, "request", request)
    cases = [chain("ConvTranspose", x=(2, 5, 3, 3), w=(5, 3, 2, 2), attrs={"strides": (2, 2)}, x_scale=np.float32(0.5))]
    (cause,) = campaign("torch-cpu", tmp_path, replay=cases).causes
    assert cause.title == (
        "quantized.conv_transpose1d returns wrong values with input and output channel counts that differ "
        "(fbgemm engine, QNNPACK)"
    )


def test_the_scripts_of_a_quantised_pool_set_its_engine_and_hold_it_to_the_result(cpu):
    judged = JudgedCase(chain("MaxPool", attrs={**WINDOW, "pads": (1, 0, 0, 0)}))
    variant, outcome = cpu.probe(judged, variant="quantised-qnnpack").runs[-1]
    symptom = Symptom("wrong_value", variant, outcome, "", cpu.details)
    off_by_one = "real = torch.Tensor.int_repr; torch.Tensor.int_repr = lambda y: real(y) + 1"
    scripts = cpu.adapter.reproducers(judged.case, judged.verdict, symptom)
    assert all('torch.backends.quantized.engine = "qnnpack"' in source for source in scripts.values())
    assert "M_PERTURB" in scripts["repro.py"]
    assert (status_of(scripts["repro.py"]), status_of(scripts["repro.py"], off_by_one)) == (0, 1)

"""The torch adapters, against the real library."""

import subprocess
import sys

import numpy as np
import pytest
from torch_cases import DEFECTS, behind_a_pad, case_of, counting, in_style, ints

from convfuzz.harness.adapter.base import Build, Request, Variant
from convfuzz.harness.adapter.outcome import Outcome
from convfuzz.harness.backends.torch.adapter import TorchMeta
from convfuzz.harness.backends.torch.cpu import TorchCpu
from convfuzz.harness.backends.torch.cuda import TorchCuda
from convfuzz.harness.backends.torch.translate import translate
from convfuzz.harness.backends.torch.worker.steps import Step, integer_arguments, placement, statement
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.isolation import Run, Worker
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.triage.entries import Entries
from convfuzz.harness.triage.triager import Triager
from convfuzz.harness.worker.runtime import Unavailable, Unsupported
from convfuzz.harness.worker.wire import Typed
from convfuzz.oracles import Case, Invalid, Node, Tensor, Valid
from convfuzz.oracles.model.case import gradient_name
from convfuzz.oracles.model.rules import ErrorClass
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS


def started(adapter):
    backend = Backend(adapter.name, adapter(Build()))
    backend.start()
    return backend


@pytest.fixture(scope="module")
def cpu():
    backend = started(TorchCpu)
    yield backend
    backend.close()


@pytest.fixture(scope="module")
def worker():
    worker = Worker(TorchCpu(Build()).launch())
    yield worker
    worker.close()


def ordinary(case):
    """Clear of torch's defects: absurd sizes, empty tensors, narrow channels_last data, Lp pools with ceil_mode."""
    try:
        steps = translate(case, JudgedCase(case).verdict).job["steps"]
    except Unsupported:
        return False
    if any("lp_pool" in step.function and step.options.get("ceil_mode") for step in steps):
        return False
    indices = case.tensors.get("indices")
    if case.upstream and indices and indices.layout in ("transposed", "channels_last"):
        return False  # An unpooling's gradient refuses these.
    x = case.tensors.get("x")
    is_channels_last = x is not None and (x.layout == "channels_last" or case.ops == ("NhwcMaxPool",))
    odd = x is None or not 0 < x.data.size < 5000 or (x.data.itemsize == 1 and is_channels_last)
    return not odd and max(map(abs, integer_arguments(steps)), default=0) < 5000


ELSEWHERE = [("QLinearConv",), ("FractionalMaxPool",), ("TorchLpPool",), ("NhwcMaxPool",)]
LACKING = [("DeformConv",), ("QLinearAveragePool",), ("QLinearGlobalAveragePool",)]
ON_FLOATS = [chain for chain in CHAINS if len(chain) < 3 and chain not in ELSEWHERE + LACKING]
"""test_torch_quantised.py and test_torch_own_operators.py have the others."""


@pytest.mark.parametrize("chain", ON_FLOATS, ids="+".join)
def test_every_operator_agrees_with_the_oracle_in_every_variant(cpu, chain):
    cases = [case for case in draw_batch(1, 0, 40, [chain], "valid") if ordinary(case)][:12]
    trials = cpu.examine([JudgedCase(case) for case in cases], every_variant=True)
    assert {trial.result for trial in trials if not trial.is_too_loose} - {"unsupported"} == {"pass"}
    assert sum(trial.is_too_loose for trial in trials) <= 2


@pytest.mark.parametrize("p", [1, 2, 3])
def test_an_lp_pool_with_pads_and_negative_inputs_is_given_to_torch_as_a_norm(cpu, p):
    x = Tensor(counting(1, 2, 4, 5).data - 7)
    case = case_of("LpPool", {"kernel_shape": (2, 3), "pads": (1, 0, 0, 2), "p": p}, x=x, upstream=counting(7))
    (trial,) = cpu.examine([JudgedCase(case)], every_variant=True)
    assert (trial.result, trial.emulated) == ("pass", True)


IMAGE = counting(1, 2, 5, 6)
CONV = case_of("Conv", x=IMAGE, w=counting(4, 2, 2, 3), bias=counting(4), upstream=counting(7))
GROWN = case_of("ConvTranspose", {"strides": (3, 3), "output_padding": (1, 2)}, x=IMAGE, w=counting(2, 3, 2, 2))
POOL = case_of("MaxPool", {"kernel_shape": (2, 2), "strides": (2, 2)}, x=IMAGE)
COMPLEX = case_of("ComplexConv", domain="torch", upstream=counting(7), **CONV.tensors, imaginary_x=counting(5))
UNPOOL = {"x": counting(1, 1, 2, 1), "indices": Tensor(np.int64([[[[1], [6]]]]))}
STYLED = {
    "Conv2d(2, 4, (2, 3), bias=True)": in_style(CONV, module=True),
    "padding='same', padding_mode='reflect'": in_style(
        behind_a_pad(CONV, "reflect", 0, 0, 0, 1, 0, 0, 1, 1), module=True
    ),
    "padding=(1, 2), padding_mode='circular'": in_style(behind_a_pad(CONV, "wrap", *(0, 0, 1, 2) * 2), module=True),
    "ReplicationPad2d((0, 0, 2, 0))": in_style(behind_a_pad(CONV, "edge", 0, 0, 2, 0, 0, 0, 0, 0), module=True),
    "'output_size': (15, 19)": in_style(GROWN, output_size="spatial"),
    "'output_size': (3, 15, 19)": in_style(GROWN, output_size="full", unbatched=True),
    "F.max_pool2d(sample, 2)": in_style(POOL, unbatched=True, short_arguments=True),
    "out=(out, out_indices)": in_style(POOL, out="channels_last"),
    "max_unpool2d(x, indices, (4, 2), out=out)": in_style(
        case_of("TorchMaxUnpool", POOL.nodes[0].attrs, domain="torch", **UNPOOL), out="empty"
    ),
    "x_complex.conj()": in_style(COMPLEX, conjugate=True),
    "backward(…) twice": in_style(CONV, derivative="second"),
    "in forward mode": in_style(CONV, derivative="forward"),
    "on dual tensors": in_style(CONV, derivative="forward_over_reverse"),
}


@pytest.mark.parametrize(("words", "case"), STYLED.items(), ids=range(len(STYLED)))
def test_a_style_changes_the_call_and_leaves_every_result_right(cpu, words, case):
    judged = JudgedCase(case)
    trial = cpu.probe(judged, variant="native+gradients")
    assert words in cpu.adapter.call(case, judged.verdict).text
    assert trial.result == "pass"
    assert trial.runs[-1][1].outputs.keys() == judged.verdict.outputs.keys()


def test_a_tangent_does_not_make_each_new_worker_import_the_compiler():
    script = """
import sys, torch, convfuzz.harness.backends.torch.worker.cpu
with torch.autograd.forward_ad.dual_level() as level:
    torch.nn.functional.lp_pool1d(torch._make_dual(torch.ones(1, 4), torch.ones(1, 4), level), 2, 2)
print("torch._dynamo" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"


def test_a_clip_whose_bound_float16_cannot_hold_is_no_refusal(cpu):
    """Exporters write float32's largest number for an open end."""
    clip = Node("Clip", ("x",), attrs={"min": 2.0, "max": 3.4028234663852886e38})
    case = Case((clip,), {"x": Tensor(np.array([1, 3, 65504], np.float16))}, 9)
    assert cpu.probe(JudgedCase(case)).result == "pass"


def test_short_arguments_give_one_ratio_for_all_axes(cpu):
    attrs, samples = {"kernel_shape": (1, 1), "output_ratio": 0.5}, Tensor(np.zeros((1, 1, 2), np.float32))
    pool = case_of("FractionalMaxPool", attrs, domain="torch", x=counting(1, 1, 2, 2), samples=samples)
    judged = JudgedCase(in_style(pool, short_arguments=True))
    assert "(x, 1, None, 0.5," in cpu.adapter.call(judged.case, judged.verdict).text


def test_only_the_tensors_that_the_style_picks_get_a_gradient(cpu):
    trial = cpu.probe(JudgedCase(in_style(CONV, gradients="parameters")), variant="native+gradients")
    assert (trial.result, list(trial.runs[-1][1].outputs)) == ("pass", ["y", "gradient: w", "gradient: bias"])


def test_a_failure_keeps_only_the_style_that_it_needs_and_is_named_for_it(cpu):
    """torch 2.13's im2col writes as if its `out=` were contiguous."""
    unfold = case_of("Im2Col", {"kernel_shape": (1, 2)}, domain="torch", x=counting(1, 1, 1, 3))
    judged = JudgedCase(in_style(unfold, out="strided", module=True, frozen=True))
    triager = Triager(cpu, Entries(cpu, []), [])
    triager.conclude(triager.recognise(judged, cpu.probe(judged, variant="native").failures[0], False, ""))
    (found,) = triager.found
    assert found.finding.case.endswith("style: out=strided")
    assert "im2col returns" in found.finding.summary
    assert "non-contiguous out=" in found.finding.summary
    assert found.finding.workaround == "Leave out= out, and copy the result."


def test_a_stand_ins_failure_is_reported_only_if_the_variant_that_it_stands_for_has_it(cpu, monkeypatch):
    stand_in = Variant("native+gradients", stands_for="onednn")
    monkeypatch.setattr(cpu.adapter, "variants", lambda *_: [Variant("native"), stand_in, Variant("onednn")])
    judged, triager = JudgedCase(DEFECTS["reflect gradient"].case), Triager(cpu, Entries(cpu, []), [])
    (failure,) = cpu.probe(judged).failures
    assert triager.conclude(triager.recognise(judged, failure, False, "")) is None
    assert not triager.found


def test_nine_rejections_in_ten_get_a_class_that_the_rule_admits(cpu):
    judged_cases = [JudgedCase(case) for case in draw_batch(2, 0, 900, CHAINS, "adversarial") if ordinary(case)]
    trials = cpu.examine([judged for judged in judged_cases if isinstance(judged.verdict, Invalid)])
    assert not [trial.reason for trial in trials if trial.result == "harness_error"]
    classes = [(trial.rejection[0], trial.judged.verdict.classes) for trial in trials if trial.rejection]
    assert len(classes) > 100
    assert sum(found in admitted for found, admitted in classes) > 0.9 * len(classes)


@pytest.mark.parametrize(
    ("message", "found"),
    [
        ("RuntimeError: non-positive stride is not supported", ErrorClass.ARGUMENT),
        ("RuntimeError: output_size should be greater than zero, but got (0, 6)", ErrorClass.SHAPE),
        ("RuntimeError: Input type (double) and bias type (float) should be the same", ErrorClass.TYPE),
        ("ZeroDivisionError: integer modulo by zero", ErrorClass.INTERNAL),
        ("RuntimeError: something new", None),
    ],
)
def test_a_message_is_classed_by_what_it_blames(message, found):
    assert TorchCpu(Build()).classify(message) is found


@pytest.mark.parametrize("name", [name for name, defect in DEFECTS.items() if defect.adapter is TorchCpu])
def test_known_defects_are_within_reach(cpu, name):
    defect = DEFECTS[name]
    assert cpu.probe(JudgedCase(defect.case), variant=defect.variant).result == defect.kind


def test_the_meta_device_gives_shapes_and_shows_its_missing_checks():
    meta = started(TorchMeta)
    try:
        conv = case_of("Conv", x=counting(1, 2, 5), w=counting(3, 2, 2), upstream=counting(3))
        trial = meta.probe(JudgedCase(conv))
        accepted = meta.probe(JudgedCase(DEFECTS["meta output_padding"].case))
    finally:
        meta.close()
    outputs = trial.runs[-1][1].outputs
    assert trial.result == "pass"
    assert (outputs["y"].shape, outputs["y"].values, outputs[gradient_name("w")].shape) == ((1, 3, 4), None, (3, 2, 2))
    assert accepted.result == "accepted_invalid"
    assert "checks" in meta.details


@pytest.mark.parametrize(
    "case",
    [
        case_of("Conv", x=counting(2, 5), w=counting(1, 2, 2)),
        case_of("Conv", {"strides": (2,)}, x=counting(1, 1, 4, 4), w=counting(1, 1, 2, 2)),
        case_of("Conv", x=counting(1, 1, 4, dtype="int32"), w=counting(1, 1, 2, dtype="int32")),
        case_of("Conv", {"pads": (-1, 0)}, x=counting(1, 1, 4), w=counting(1, 1, 2)),
        case_of("Pad", x=counting(2, 3), pads=ints(1, 1)),
        case_of("DepthToSpace", {"blocksize": 2}, x=counting(4, 1, 1)),
    ],
    ids=["unbatched", "one stride", "integers", "needs emulation", "short pads", "shuffle rank"],
)
def test_an_invalid_case_that_torch_allows_or_cannot_say_is_unsupported(case):
    verdict = JudgedCase(case).verdict
    assert isinstance(verdict, Invalid)
    with pytest.raises(Unsupported):
        translate(case, verdict)


def test_only_padding_that_torch_cannot_say_is_emulated():
    def request(pads):
        case = case_of("Conv", {"pads": pads}, x=counting(1, 1, 4), w=counting(1, 1, 2))
        return translate(case, JudgedCase(case).verdict)

    assert not request((2, 2)).emulated
    pad, conv = request((1, 3)).job["steps"]
    assert request((1, 3)).emulated
    assert (pad.args[1], pad.tested, conv.options["padding"], conv.tested) == ((0, 2), False, (1,), True)


def test_a_limit_is_read_from_the_case_and_excuses_only_a_rejection(cpu):
    case = case_of("MaxPool", {"kernel_shape": (1, 1), "strides": (1, 2**40)}, x=counting(1, 1, 2, 2))
    trial = cpu.probe(JudgedCase(case))
    assert isinstance(trial.judged.verdict, Valid)
    assert (trial.runs[0][1].status, trial.result) == ("rejected", "unsupported")
    assert "32-bit" in trial.reason
    accident = Outcome("rejected", message="RuntimeError: INTERNAL ASSERT FAILED")
    assert cpu.adapter.limit(case, trial.judged.verdict, accident) is None


def run_steps(worker, *steps, layout="contiguous", variant="native"):
    job = {"steps": steps, "inputs": {"x": layout}, "outputs": {"y": "y"}, "gradients": {}}
    request = Request(job, {"x": Typed("float32", counting(1, 2, 2, 3).data)})
    (outcome,) = worker.run([Run(request, [variant], 30)])
    return outcome


def test_only_the_call_under_test_can_reject(worker):
    step = Step(["y"], "torch.reshape", ["x", [5]], {}, tested=True)
    assert run_steps(worker, step).status == "rejected"
    assert run_steps(worker, step._replace(tested=False)).status == "harness_error"
    assert run_steps(worker, step._replace(args=["x", 0.5])).status == "harness_error"


def test_a_failed_allocation_is_no_rejection(worker):
    assert run_steps(worker, Step(["y"], "F.pad", ["x", [0, 2**40]], {}, True)).status == "resource"


def test_a_changed_input_is_a_memory_fault(worker):
    assert run_steps(worker, Step(["y"], ".neg_", ["x"], {}, True)).status == "memory"


def test_the_gaps_of_a_strided_input_are_poisoned(worker):
    outcome = run_steps(worker, Step(["y"], ".as_strided", ["x", [3], [1]], {}, True), layout="strided")
    np.testing.assert_array_equal(outcome.outputs["y"].values, [1, np.nan, 2])


def test_layouts_have_the_strides_that_torch_knows_them_by():
    assert placement((2, 3, 4, 5), "channels_last") == (120, (60, 1, 15, 3), 0)
    assert placement((2, 3), "offset") == (7, (3, 1), 1)
    assert placement((2, 0), "strided").size == 0


@pytest.mark.parametrize(
    "value", [2**63 - 1, -(2**63), 2**32 + 7, -(2**31) - 1, 3 * 2**40, (2**62,), (), "a'\n", -np.inf]
)
def test_a_printed_step_passes_the_same_arguments(value):
    scope = {"f": lambda *args, **options: options}
    exec(statement(Step(["y"], "f", [], {"option": value}, True)), scope)
    assert scope["y"] == {"option": value}


def test_kernels_that_torch_would_not_pick_are_left_out_or_rare(cpu):
    def shares(batch, dtype="float32"):
        case = case_of("Conv", x=counting(batch, 1, 4, dtype=dtype), w=counting(1, 1, 2, dtype=dtype))
        return {each.name: each.share for each in cpu.adapter.variants(case, JudgedCase(case).verdict)}

    assert shares(1)["native"] == shares(2)["onednn"] == 1 > shares(2)["native"] > shares(1)["onednn"]
    assert "onednn" not in shares(2, "float64")
    assert "nnpack" in shares(16).keys() - shares(15).keys()


def test_names_from_a_case_never_reach_source_code():
    hostile = "x); import os; ("
    case = Case((Node("Relu", (hostile,), ("lambda",)),), {hostile: Tensor(np.ones(2, np.float32))}, 22)
    job = translate(case, JudgedCase(case).verdict).job
    assert {*job["inputs"], *job["outputs"].values()} == {"t", "t_"}


CUDA_ADVICE = "\nCompile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.\n"


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("CUDA error: an illegal memory access was encountered", "crash"),
        (f"CUDA error: device-side assert triggered{CUDA_ADVICE}", "crash"),
        (f"CUDA error: invalid configuration argument{CUDA_ADVICE}", "rejected"),
        (f"CUDA error: out of memory{CUDA_ADVICE}", "resource"),
        ("cuDNN error: CUDNN_STATUS_BAD_PARAM", "rejected"),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", "resource"),
    ],
)
def test_only_a_dead_context_is_a_crash_and_costs_the_worker(worker, words, status):
    relu = Step(("y",), "F.relu", ("x",), {}, True)
    run_steps(worker, relu)
    generation = worker.generation
    outcome = run_steps(worker, Step(("y",), "torch._assert", (False,), {"message": words}, True))
    assert outcome.status == status
    assert run_steps(worker, relu).status == "ok"
    assert (worker.generation > generation) == (status == "crash")


def test_a_missing_cudnn_engine_is_excused_only_beyond_32_bits():
    refusal = Outcome("rejected", message="RuntimeError: GET was unable to find an engine to execute this computation")
    for stride, excused in (2, False), (2**32, True):
        case = case_of("Conv", {"strides": (stride,)}, x=counting(1, 1, 4), w=counting(1, 1, 2))
        assert bool(TorchCuda(Build()).limit(case, JudgedCase(case).verdict, refusal)) == excused


def test_cuda_says_why_it_is_unavailable():
    backend = Backend("torch-cuda", TorchCuda(Build(env={"CUDA_VISIBLE_DEVICES": ""})))
    try:
        with pytest.raises(Unavailable, match=r"without CUDA|no CUDA device"):
            backend.start()
    finally:
        backend.close()

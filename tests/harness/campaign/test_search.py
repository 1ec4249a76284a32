"""Spending a run by kernel path, and fuzzing around a user's model."""

import json
import re
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import onnx
import pytest
from faulty import campaign, conv, plant

from convfuzz.corpus import BadInput, to_model
from convfuzz.corpus.formats.schema import from_plain, to_plain
from convfuzz.harness.adapter import Circumstances, Outcome, Variant
from convfuzz.harness.backends.onnx.adapter import OnnxBackend
from convfuzz.harness.campaign.aiming import aimed_variants
from convfuzz.harness.campaign.backlog import ABSURD, GRAVE, LESSER, Backlog, tier_of
from convfuzz.harness.campaign.budget import Effort, TimeBudget
from convfuzz.harness.campaign.campaign import Campaign
from convfuzz.harness.campaign.feedback import path_records
from convfuzz.harness.campaign.folder import Folder
from convfuzz.harness.campaign.inputs import Inputs
from convfuzz.harness.campaign.messages import Brood, Hello, Parent, PathRecord, UnitResult, WorkUnit
from convfuzz.harness.campaign.parents import pack_parent, unpack_parent
from convfuzz.harness.campaign.progress import Progress
from convfuzz.harness.campaign.search import Search
from convfuzz.harness.errors import UsageError
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import JudgedCase, Trial
from convfuzz.harness.options.flags import Flags
from convfuzz.harness.options.parsing import parse_options
from convfuzz.harness.options.settings import Settings, load_settings
from convfuzz.harness.testing import conformance_tests
from convfuzz.harness.triage.identify.pending import PendingFailure
from convfuzz.oracles import Case, Node
from convfuzz.strategies.catalog import chain_of


def options_of(settings=None, **flags):
    return parse_options("run", Flags(backend=["ort-cpu"], seed=1, **flags), settings or Settings(), "")


def test_a_rare_kernel_gets_its_share_under_the_variant_that_reaches_it(tmp_path, monkeypatch):
    plain, examine = OnnxBackend.variants, Backend.examine

    def naming_kernels(*arguments, **options):
        trials = examine(*arguments, **options)
        for trial in filter(None, trials):
            is_grouped = trial.judged.case.nodes[0].attrs.get("group", 1) > 1
            trial.runs = [
                (variant, replace(outcome, paths=("rare" if is_grouped and variant.name == "tuned" else "common",)))
                for variant, outcome in trial.runs
            ]
        return trials

    monkeypatch.setattr(OnnxBackend, "variants", lambda *given: [*plain(*given), Variant("tuned", 0.05)])
    monkeypatch.setattr(Backend, "examine", naming_kernels)
    (backend,) = campaign(plant(tmp_path), tmp_path / "out", cases=750).backends.values()
    # By chance it would get fewer than 0.05 * 750.
    assert backend.paths["rare"] > 70


def mutants_by_path(records, units=8, progress=None, cases_run=0, **flags):
    progress = progress or Progress({"ort-cpu": records}, units=1)
    planned = [WorkUnit("fuzz", index, 256) for index in range(units)]
    Search(options_of(**flags), progress, [], {"ort-cpu": 1}).plan(planned, cases_run)
    mutants = Counter()
    for brood in (brood for unit in planned for brood in unit.broods):
        mutants[brood.path] += brood.size
    return mutants, planned


def record(cases, **more):
    return PathRecord(cases, parents=[Parent("")], **more)


def test_mutants_level_the_thin_paths_and_leave_the_full_ones():
    mutants, _ = mutants_by_path({"thin": record(2), "half": record(80), "full": record(900)})
    assert mutants["full"] == 0
    assert abs(2 + mutants["thin"] - (80 + mutants["half"])) <= 8 < mutants["half"]


def test_above_the_floor_convolutions_get_more_than_the_others():
    records = {"conv": record(104, convolutions=104), "pool": record(104)} | {"thin": record(0)}
    mutants, _ = mutants_by_path(records, cases_run=500_000)
    assert (mutants["conv"] > 4 * mutants["pool"] > 0, mutants["thin"] > 104) == (True, True)


def test_a_minor_operators_path_waits_until_the_others_are_at_the_floor():
    minor = {"minor": replace(record(1), minor=1)}
    starved, _ = mutants_by_path(minor | {f"conv {number}": record(50) for number in range(40)})
    served, _ = mutants_by_path(minor | {"conv": record(104)})
    assert (starved["minor"], served["minor"] > 50) == (0, True)


def test_a_unit_that_is_planned_late_allows_for_those_still_running():
    search = Search(options_of(), Progress({"ort-cpu": {"thin": record(20)}}), [], {"ort-cpu": 1})
    first, second = WorkUnit("fuzz", 0, 256), WorkUnit("fuzz", 1, 256)
    search.plan([first], 0)
    search.plan([second], 0, running=[first])
    assert (bool(first.broods), second.broods) == (True, [])


def test_a_mutant_meets_its_parents_kernels_with_gradients_and_now_and_then_with_threads():
    tuned = Circumstances("tuned", instruction_set="old")
    circumstances = {
        "plain": tuned,
        "gradients": tuned._replace(gradients=True),
        "guarded": tuned._replace(guards_heap=True),
        "threads": tuned._replace(threads=8),
        "other kernels": tuned._replace(kernels="loops"),
    }
    offered = [Variant(name, 0.001, circumstances=each) for name, each in circumstances.items()]
    adapter = SimpleNamespace(variants=lambda case, verdict: offered)
    mutants = [JudgedCase(conv(size)) for size in range(2, 62)]
    taken = Counter(name for judged in mutants for name in set(aimed_variants(adapter, judged, "guarded")))
    stressed = taken["threads"] + taken["guarded"]
    assert 3 < taken.pop("threads") < 30
    assert 3 < taken.pop("guarded") < 30
    assert taken == {"plain": len(mutants) - stressed, "gradients": len(mutants)}


def test_a_convolutions_mutant_also_runs_on_the_other_instruction_sets_that_have_other_kernels():
    tuned = Circumstances("tuned", instruction_set="new")
    offered = [
        Variant("forward", 0.3, circumstances=tuned),
        Variant("gradients", circumstances=tuned._replace(gradients=True)),
        Variant("old", 0.2, worker="old", circumstances=tuned._replace(instruction_set="old")),
        Variant("alike", 0.02, worker="alike", circumstances=tuned._replace(instruction_set="alike")),
        Variant("loops", circumstances=tuned._replace(kernels="loops")),
    ]
    adapter = SimpleNamespace(variants=lambda case, verdict: offered)
    taken = Counter(
        name for size in range(2, 62) for name in aimed_variants(adapter, JudgedCase(conv(size)), "forward")
    )
    assert (taken["forward"], taken["gradients"], taken["old"], taken["loops"]) == (60, 60, 60, 0)
    assert 0 < taken["alike"] < 30
    spared = [aimed_variants(adapter, JudgedCase(conv(size)), "forward", ["old", "forward"]) for size in range(2, 102)]
    assert all({"forward", "gradients"} <= set(names) for names in spared)
    assert 0 < sum("old" in names for names in spared) < 20
    pool = Case((Node("MaxPool", ("x",), attrs={"kernel_shape": (2,)}),), {"x": conv().tensors["x"]}, 17)
    assert "old" not in aimed_variants(adapter, JudgedCase(pool), "forward")


def test_mutants_mostly_vary_the_corners_that_their_kernel_is_known_to_be_indifferent_to():
    corners = {"": 50, "strided": 20, "grouped": 50}
    _, units = mutants_by_path({"depthwise": record(50, convolutions=50, corners=corners)}, cases_run=500_000)
    broods = [brood for unit in units for brood in unit.broods]
    varied = Counter(corner for brood in broods for corner in brood.corners)
    assert varied["strided"] == len(broods)
    assert all(0 < varied[corner] < len(broods) / 2 for corner in ("grouped", "dilated"))


def test_a_path_that_its_mutants_often_miss_holds_them_to_its_corners():
    def kept(hits):
        known = record(50, convolutions=50, corners={"": 50, "strided": 20, "grouped": 50}, mutants=40, hits=hits)
        _, units = mutants_by_path({"depthwise": known}, units=1)
        return {corner for brood in units[0].broods[:4] for corner in brood.kept}

    assert (kept(40), "grouped" in kept(10), "strided" in kept(10)) == (set(), True, False)


def test_generated_kernels_get_mutants_beside_the_thin_paths_and_the_general_ones_most():
    free = dict.fromkeys(("strided", "dilated", "padded", "grouped", "wide", "one channel"), 450)
    generated = {
        "general": record(900, generated=True, fresh=100, corners={"": 900, **free}),
        "narrow": record(900, generated=True, fresh=100, corners={"": 900}),
        "seldom chosen": record(900, generated=True, fresh=3, corners={"": 900, **free}),
    }
    pressed, _ = mutants_by_path(generated | {str(number): record(1) for number in range(50)}, cases=9)
    relaxed, _ = mutants_by_path(generated | {"loops": record(900)}, cases=9)
    assert sum(pressed[path] for path in generated) == pytest.approx(pressed.total() / 3, rel=0.05)
    assert relaxed.total() == pytest.approx(pressed.total() * 2 / 3, rel=0.05)
    assert relaxed["general"] > 2 * max(relaxed["narrow"], relaxed["seldom chosen"]) > relaxed["loops"] == 0


def after_a_brood(parents, paths_by_variant, full=()):
    """The broods that follow one of the first parent, each of whose mutants reached these paths."""
    progress = Progress({"ort-cpu": {"aim": PathRecord(1, parents=parents)}})
    brood = Brood(parents[0], "", 8, "ort-cpu", "aim", breeds=False)
    runs = [(Variant(name), Outcome("ok", paths=paths)) for name, paths in paths_by_variant.items()]
    trials = [Trial(JudgedCase(conv(size)), runs=runs, result="pass") for size in range(2, 34)]
    unit = WorkUnit("fuzz", broods=[brood], full={"ort-cpu": list(full)})
    records = path_records("ort-cpu", unit, trials, {trial.judged.case: brood for trial in trials})
    progress.add(UnitResult(paths={"ort-cpu": records}))
    _, units = mutants_by_path({}, progress=progress, cases_run=500_000)
    return [brood for unit in units for brood in unit.broods]


def test_the_runs_that_reach_nothing_thin_are_spared():
    reached = {"first": ("aim",), "alike": ("aim",), "old": ("thin",), "fallback": ("common",)}
    assert after_a_brood([Parent("")], reached, full=["common"])[0].spared == ("alike", "fallback")


def test_a_parent_whose_mutants_miss_the_path_gives_way():
    used = Counter(brood.parent.case for brood in after_a_brood([Parent("a"), Parent("b")], {"first": ("other",)}))
    assert used["b"] > 2 * used["a"] > 0


def test_the_paths_far_ahead_of_the_thin_ones_are_full():
    records = {str(number): record(10) for number in range(5)} | {"ahead": record(25), "far ahead": record(60)}
    assert mutants_by_path(records, units=1)[1][0].full == {"ort-cpu": ["far ahead"]}


def test_a_path_that_is_dear_or_out_of_reach_does_not_take_the_budget():
    mutants, _ = mutants_by_path(
        {
            "cheap": record(20, mutants=20, hits=20, cost=20),
            "huge": record(20, mutants=20, hits=20, cost=760),
            "elusive": record(1, mutants=900, hits=0, cost=900),
        }
    )
    assert (mutants["elusive"], mutants["cheap"] > 8 * mutants["huge"]) == (0, True)


def test_fresh_cases_keep_a_share_and_an_adversarial_run_has_no_others():
    records = {str(number): record(1) for number in range(100)}
    _, units = mutants_by_path(records, cases=9)
    assert all(128 < unit.count - unit.layers - sum(brood.size for brood in unit.broods) < 160 for unit in units)
    _, units = mutants_by_path(records, only="adversarial")
    assert not any(unit.layers or unit.broods for unit in units)


def test_a_time_budget_hurries_the_paths_that_are_below_the_floor():
    def mutants(cases):
        return mutants_by_path({str(n): record(cases) for n in range(100)}, units=1, budget="9s")[0].total()

    assert mutants(1) > 1.5 * mutants(100) > 0


@pytest.mark.parametrize(
    ("flags", "has_more"), [({"budget": "9s"}, True), ({"budget": "9s", "only": "valid"}, False), ({"cases": 9}, False)]
)
def test_a_time_budget_makes_up_for_the_adversarial_cases_that_mutants_displace(flags, has_more):
    _, (unit,) = mutants_by_path({"thin": record(1)}, units=1, **flags)
    assert (unit.adversarial > 40) == has_more


def test_what_the_search_keeps_is_bounded_and_survives_a_checkpoint():
    progress = Progress()
    for number in range(100):
        progress.add(
            UnitResult(paths={"ort-cpu": {"path": PathRecord(1, parents=[Parent(str(number), corners=("wide",))])}})
        )
    assert len(progress.paths["ort-cpu"]["path"].parents) < 10
    restored = from_plain(Progress, json.loads(json.dumps(to_plain(progress))))
    first, second = (mutants_by_path({}, progress=each)[1] for each in (progress, restored))
    assert [unit.broods for unit in first] == [unit.broods for unit in second] != [[]] * len(first)


def test_the_one_case_in_a_corner_of_a_path_is_kept_and_mutated_most():
    progress = Progress()
    for case in conv(7, strides=(2,)), *map(conv, range(8, 28)):
        trial = Trial(JudgedCase(case), runs=[(Variant("plain"), Outcome("ok", paths=("path",)))], result="pass")
        progress.add(UnitResult(paths={"ort-cpu": path_records("ort-cpu", WorkUnit("fuzz"), [trial], {})}))
    _, units = mutants_by_path({}, progress=progress, cases_run=500_000)
    is_strided = [bool(unpack_parent(brood.parent.case).nodes[0].attrs) for unit in units for brood in unit.broods]
    assert sum(is_strided) > len(is_strided) / 2


def test_a_large_parent_is_kept_in_little_space():
    case = conv(500, channels=2, axes=2)
    text = pack_parent(case)
    assert (unpack_parent(text).geometry, len(text) < 2000) == (case.geometry, True)


def test_a_run_replays_one_entry_of_each_shipped_cause():
    options, inputs = options_of(), Inputs()
    inputs.read_corpora(options)
    inputs.select_replays(options)
    causes = {each.id: (each.cause or each.id, each.versions, each.processor) for _, each in inputs.defects}
    replayed = Counter(causes[item.origin] for item in inputs.items)
    selected = {causes[each.id] for _, each in inputs.defects if chain_of(each.case) in options.chains}
    assert replayed == dict.fromkeys(selected, 1)
    assert len(replayed) < len(causes)


def pending(severity, kind, size=1):
    return PendingFailure("backend", kind, ["Conv"], "", "", False, "", "", "", size, "", severity=severity)


def test_the_gravest_failures_are_triaged_first_and_apart_from_absurd_ones():
    backlog = Backlog([pending("extreme", "crash"), pending("refused", "refused_valid"), pending("crash", "crash", 9)])
    tiers = [[[tier_of(each) for each in batch] for batch in backlog.take()] for _ in range(2)]
    assert tiers == [[[GRAVE], [LESSER]], [[ABSURD]]]


def test_a_group_waits_while_it_is_in_triage():
    backlog = Backlog([pending("crash", "crash"), pending("refused", "refused_valid")])
    kinds = [[batch[0].kind for batch in backlog.take(busy)] for busy in ([pending("crash", "crash", 9)], [])]
    assert kinds == [["refused_valid"], ["crash"]]


@pytest.mark.parametrize(("flags", "waits"), [({"cases": 5000}, True), ({"budget": "1h"}, False)])
def test_only_a_repeatable_run_waits_for_the_end_of_a_round(tmp_path, flags, waits):
    options = options_of(out=tmp_path, workers=2, **flags)
    with closing(Folder(tmp_path)) as folder:
        run = Campaign(options, Inputs(), folder, time.monotonic())
        run.greet([Hello({"ort-cpu": "ort-cpu"}, {"ort-cpu": {}})])
        first, second, third = (run.next_unit() for _ in range(3))
    assert [(unit.opens, unit.count) for unit in (first, second)] == [(True, 128)] * 2
    assert third is None if waits else (third.opens, third.count) == (False, 256)


def test_lesser_failures_wait_once_they_have_had_their_share_of_the_time():
    budget = TimeBudget(Effort(fuzz_seconds=40, tier_seconds=[5, 60, 10]), 300, time.monotonic(), 2)
    tiers = GRAVE, LESSER, ABSURD
    assert [budget.may_start_triage(tier, fuzzing=True, overtime=False) for tier in tiers] == [True, False, False]
    assert all(budget.may_start_triage(tier, fuzzing=False, overtime=False) for tier in tiers)


def saved(case, path="model.onnx", symbolic=None):
    model = to_model(case)
    if symbolic:
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = symbolic
    Path(path).write_bytes(model.SerializeToString())
    return Path(path)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_like_finds_a_fault_beside_a_models_layer(here):
    saved(conv(12, group=19, kernel=6), symbolic="batch")
    spec = plant(here, "if group == 19 and kernel == 6 and max(strides) > 1: y = y + 1")
    results = campaign(spec, "out", like=(Path("model.onnx"),), dims={"batch": 1}, cases=100)
    assert [replay.result for replay in results.replays if "model.onnx" in replay.source] == ["pass"]
    assert {each.kind for each in results.findings} == {"wrong_value"}


def layers_of(settings=None, **flags):
    inputs = Inputs()
    inputs.read_models(options_of(settings, **flags))
    return inputs.layers


def test_like_is_a_setting_and_each_model_takes_its_own_sizes(here):
    saved(conv(5), "a.onnx", "batch")
    saved(conv(6), "b.onnx")
    Path("pyproject.toml").write_text('[tool.convfuzz]\nlike = ["a.onnx", "b.onnx"]\ndim = "batch=3"')
    assert [layer.case.tensors["x"].shape for layer in layers_of(load_settings(here))] == [(3, 1, 5), (1, 1, 6)]
    assert len(layers_of(load_settings(here), like=[Path("b.onnx")])) == 1


def test_like_names_the_layers_that_it_leaves_out(here):
    model = to_model(conv())
    for name, size in ("huge", 2**30), ("open", "width"):
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 1, size]))
        model.graph.node.append(onnx.helper.make_node("Conv", [name, "w"], [f"{name}_y"], name))
    onnx.save(model, "model.onnx")
    inputs = Inputs()
    inputs.read_models(options_of(like=[Path("model.onnx")]))
    (warning,) = inputs.warnings
    assert len(inputs.layers) == 1
    assert re.search("left out 2 layers: .huge.: .* more elements than the limit.*; .open.: .*--dim", warning)


def test_a_pytest_suite_gets_the_valid_items_of_a_models_operators(here):
    (mark,) = conformance_tests("ort-cpu", like=saved(conv(), symbolic="n"), dims={"n": 2}).pytestmark
    assert [item.id for item in mark.args[1]] == ["ort-cpu-Conv-valid"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"like": ["absent.onnx"]}, "absent.onnx"),
        ({"like": ["text.onnx"]}, "text.onnx"),
        ({"like": ["apart.onnx"]}, "its external data: .*weights.bin: does not exist"),
        (
            {"like": ["open.onnx"], "dim": ["batch=99999999"]},
            "no layer to fuzz around: .* more elements than the limit",
        ),
        ({"like": ["relu.onnx"]}, "relu.onnx: it has no layer to fuzz around: Relu is checked only"),
        ({"like": ["invalid.onnx"]}, "no layer to fuzz around: .* breaks the rule stride-positive"),
        ({"like": ["wide.onnx"]}, "needs a size for .width.; give it with --dim"),
        ({"like": ["open.onnx", "model.onnx"], "dim": ["bach=1"]}, "none of the models has a symbolic size .bach."),
        ({"like": ["model.onnx"], "op": ["Pad"]}, "--op selects none of its layers, which are Conv"),
        ({"like": ["model.onnx"], "only": "adversarial"}, "does not go with --only adversarial"),
        ({"like": [], "dim": ["batch=1"]}, "name one with --like"),
    ],
)
def test_like_says_what_is_wrong(here, flags, message):
    saved(conv())
    saved(conv(), "open.onnx", "batch")
    wide = to_model(conv())
    wide.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "width"
    onnx.save(wide, "wide.onnx")
    saved(conv(strides=(0,)), "invalid.onnx")
    saved(Case((Node("Relu", ("x",)),), {"x": conv().tensors["x"]}, 17), "relu.onnx")
    onnx.save(to_model(conv()), "apart.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    Path("weights.bin").unlink()
    Path("text.onnx").write_text("not a model")
    with pytest.raises((UsageError, BadInput), match=message):
        layers_of(**flags | {"like": list(map(Path, flags["like"]))})

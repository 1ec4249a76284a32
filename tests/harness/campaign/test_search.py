"""Spending a run by kernel path."""

import json
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest
from faulty import campaign, conv, options_of, plant

from convfuzz.corpus.formats.schema import from_plain, to_plain
from convfuzz.harness.adapter import Circumstances, Outcome, Variant
from convfuzz.harness.backends.onnx.adapter import OnnxBackend
from convfuzz.harness.campaign.aiming import aimed_variants
from convfuzz.harness.campaign.feedback import path_records
from convfuzz.harness.campaign.messages import Brood, Parent, PathRecord, UnitResult, WorkUnit
from convfuzz.harness.campaign.parents import pack_parent, unpack_parent
from convfuzz.harness.campaign.progress import Progress
from convfuzz.harness.campaign.search import Search
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import JudgedCase, Trial
from convfuzz.oracles import Case, Node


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

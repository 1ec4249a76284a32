"""Results for the reports' tests: a small run with something in every section, and one of any size."""

import random
from dataclasses import fields, is_dataclass, replace

from convfuzz.corpus.conditions import Condition
from convfuzz.corpus.severity import KINDS
from convfuzz.oracles import Rule
from convfuzz.reports.causes import regroup
from convfuzz.reports.record import (
    BackendResults,
    Cell,
    Difference,
    Divergence,
    Excerpt,
    Extension,
    Finding,
    Fixed,
    Fusion,
    ModelCheck,
    ModelFix,
    ModelRun,
    NodeFailure,
    PastRun,
    Replay,
    Results,
    RuleTally,
    Session,
    Sweep,
    Tally,
)

AWKWARD = "<b>&\"'</script></pre>]]> `` ``` | *x* [a](b) \\ \x00\x1b\ud800\uffff\u202e 卷积\n# line"
FEATURES = ["dtype: float32", "dtype: float16", "opset: 19", "opset: 7", "window: dilated"]


def finding(id="a1", backend="ort-cpu", kind="wrong_value", ops=("Conv",), **more):
    return Finding(id, backend, kind, list(ops), **{"path": f"findings/{id}", "summary": f"fails as {id}", **more})


def regrouped(results, **changes):
    results = replace(results, **changes)
    regroup(results)
    return results


def cell(*cases, features=FEATURES):
    """Each case is a field of Tally, then the positions of its features."""
    made = Cell()
    for result, *positions in cases:
        for tally in (made.total, *(made.features.setdefault(features[at], Tally()) for at in positions)):
            setattr(tally, result, getattr(tally, result) + 1)
        for at in positions if result != "unsupported" else ():
            mask = int(made.pairs.get(features[at], "0"), 16) | sum(1 << other for other in positions)
            made.pairs[features[at]] = f"{mask:x}"
    return made


def small_run():
    ort = BackendResults("1.32.0", 6, 4, 1, "ort-cpu", {"commit": "abc123"}, offered=6, variants={"optimised": 6})
    ort.operators = {
        "Conv": cell(("passed", 0, 2), ("failed", 1, 2, 4), ("passed", 0, 3, 4)),
        "Pad": cell(("passed", 0, 2)),
        "MaxPool": cell(("failed", 0, 2)),
        "Pad+Conv": cell(("failed", 0, 2)),
    }
    ort.rules = {
        "group-positive": RuleTally({"argument": 3}, {"argument": "group must be positive"}),
        "pads-nonnegative": RuleTally({"argument": 1}, accepted=3),
    }
    ort.paths = {"mlas conv direct": 100, "mlas conv gemm": 99, "mlas pad": 4, "mlas pool": 300}
    ort.failed_paths = {"mlas conv gemm": 2, "mlas pad": 1}
    ort.fusions = {"PadFusion": Fusion(8, 5)}
    ort.extensions = {"pads of shape [1, 2n]": Extension("its own message says so", 4)}
    torch = BackendResults("2.13.0", 4, name="torch-meta", details={"checks": "shapes and rejections"}, offered=5)
    torch.operators = {
        "Conv": cell(("passed", 0, 2), ("passed", 0, 3), ("passed", 3, 4), ("unsupported", 1, 2)),
        "Pad": cell(("unsupported", 0, 2)),
        "MaxPool": cell(("unspecified", 0, 2)),
    }
    torch.rules = {"group-positive": RuleTally({"internal": 2}, {"internal": "division by zero"})}
    torch.unsupported = {"no float16 kernel": 2}
    wrong = finding(
        conditions=[Condition("dilation", least=2), Condition("dtype", among=("float16",))],
        cures=[Condition("Conv tap reach", least=2)],
        call="y = conv(x, w, dilation=2)",
        right="3, 6 at y[0, 0, 2]",
        got="0, nan",
        workaround="Use float32.",
        case="y = Conv(x, w, dilations=[2])\nx: float16 (1, 1, 5)",
        neighbour="dilations=[1]",
        expected="the values of the specification",
        observed="2 of 6 values differ",
        excerpt=Excerpt("y", [1, 2, 3], [1, 2, 3], [0, 0, 0], [["1", "2", "3"], ["4", "5", "6"]]),
        variants=["optimised"],
        passing_variants=["plain"],
        paths=["mlas conv gemm"],
        repeats=3,
        attempts=3,
        reproducers={"repro.py": "\nimport numpy as np\nassert 1 < 2\n"},
        found_after=2.0,
    )
    wrong.excerpt.actual = [["1", "2", "0"], ["4", "5", "nan"]]
    wrong.excerpt.excess = [[0.0, 0.0, 0.25], [0.0, 0.0, 1.0]]
    crash = finding("b2", kind="crash", signal="SIGSEGV", stderr="heap overflow", backtrace=["Im2col"], found_after=9.0)
    known = finding("c3", kind="accepted_invalid", ops=["MaxPool"], rule="pads-nonnegative", status="known")
    known.link, known.note = "https://example.org/issues/1", "Reported."
    session = Session("convfuzz run --seed 7", "2026-03-02T04:05:06Z", 60.0, 7, 2, ended="complete")
    session.hardware, session.versions = {"cpu": "A processor"}, {"convfuzz": "0.1.0"}
    results = Results(
        cases=6,
        geometries=4,
        backends={"ort-cpu": ort, "torch-meta": torch},
        findings=[known, crash, wrong],
        replays=[
            Replay("cases/one.json", "ort-cpu", "pass"),
            Replay("cases/two.json", "ort-cpu", "crash", finding="b2"),
        ],
        fixed=[Fixed("d4", "ort-cpu", "hang", ["Conv"], "hung once")],
        unseen=[Fixed("e5", "ort-cpu", "crash", ["Pad"], "crashed once", since="previous run")],
        operators=["Conv", "Pad", "MaxPool", "Pad+Conv", "Col2Im"],
        features=list(FEATURES),
        unavailable={"ort-cuda": "no GPU"},
        divergences=[Divergence(["Pad"], "reflects too far", 3, "y = Pad(x)", 9, {"ort-cpu": "rejects"})],
        sweeps=[Sweep("Conv", {"size": "1 to 4"}, 10, 6, 3, 1), Sweep("Pad", {"size": "0 to 3"}, 10, 4)],
        model=ModelCheck("net.onnx", 9, 5, 3, {"fc": "Gemm is not covered"}, {"pool": "window in the padding"}),
        warnings=["a stored output disagrees"],
        sessions=[session],
        history=[PastRun("2026-03-01T04:05:06Z", 5, ["ort-cpu b2", "ort-cpu e5"])],
    )
    return regrouped(results)


def run_with_symptoms():
    """`small_run`, in which the wrong values have a cause with a second symptom, and a minor cause is new."""
    results = small_run()
    wrong, *others = results.findings
    wrong = replace(wrong, cause="dilation", aliases=["a0"], varies=True)
    shape = finding("a2", kind="wrong_shape", ops=["Pad", "Conv"], cause="dilation", key="dilation-of-chains")
    shape.paths = ["mlas conv gemm", "mlas conv gemm tail"]
    shape.neighbour = "It passes with no gradient:"
    minor = finding("f6", kind="error_class", rule="group-positive")
    mended = Fixed("a3", "ort-cpu", "crash", ["Conv"], "a symptom that went", cause="dilation")
    return regrouped(results, findings=[wrong, shape, minor, *others], fixed=[*results.fixed, mended])


def checked_model():
    """`small_run` as `check` leaves it, for a model that is computed wrongly and partly cured."""
    results = small_run()
    off = Difference("y", 2.0, 3.0, 0.01, "is missing")
    results.model = replace(
        results.model,
        notes=["a batch of 1"],
        runs=[ModelRun("ort-cpu", "optimised", "departs", "wrong_value", off, ["conv"], ["Conv"], off)],
        failures=[NodeFailure("ort-cpu", ["conv"], "wrong_value", "a1", "fails as a1", "new", "1.0", "Pad it.")],
        verdict="wrong",
        fix=ModelFix("fixed.onnx", False, {"conv": "explicit pads"}, {"pool": "no rewrite"}),
    )
    return results


def with_text(value, text):
    """`value` with `text` added to every string that is not from a fixed set, keys included."""
    if is_dataclass(value):
        fixed = ("kind", "severity", "status", "since", "ended", "fail_on", "baseline", "pairs", "path", "verdict")
        fixed += ("result",) if isinstance(value, ModelRun) else ()
        names = [field.name for field in fields(value) if field.name not in fixed]
        return replace(value, **{name: with_text(getattr(value, name), text) for name in names})
    if isinstance(value, dict):
        return {key + text: with_text(item, text) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(with_text(item, text) for item in value)
    return value + text if isinstance(value, str) else value


def large_run(findings=1000, backends=14, operators=28, features=100, paths=0):
    rng = random.Random(0)
    results = small_run()
    model = results.findings[0]
    results.operators = [f"Operator{at}" for at in range(operators)]
    results.features = [f"group {at // 10}: {at % 10}" for at in range(features)]
    results.backends = {f"backend-{at}": BackendResults("1.0", 9000, offered=6) for at in range(backends)}
    for backend in results.backends.values():
        backend.rules = {rule.value: RuleTally({"shape": 9}, {"shape": "no"}) for rule in Rule}
        backend.paths = {f"library op{at // 40} kernel{at // 5} form{at}": rng.randrange(400) for at in range(paths)}
        for op in results.operators:
            tallies = {feature: Tally(rng.randrange(999), int(rng.random() < 0.1)) for feature in results.features}
            pairs = {feature: f"{rng.getrandbits(features):x}" for feature in results.features}
            backend.operators[op] = Cell(Tally(rng.randrange(99999)), tallies, pairs)
    results.findings = [
        replace(
            model,
            id=f"id{at}",
            cause=f"id{at}",
            severity="",
            path=f"findings/id{at}",
            backend=rng.choice(list(results.backends)),
            ops=[rng.choice(results.operators)],
            kind=rng.choice(KINDS),
            reproducers={"repro.py": "print('a line of the reproducer')\n" * 50},
        )
        for at in range(findings)
    ]
    return regrouped(results)

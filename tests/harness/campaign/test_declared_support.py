"""A campaign keeps to what its backends declare, and says what it left out."""

from contextlib import closing
from dataclasses import replace

import pytest

from convfuzz.corpus import read_case
from convfuzz.corpus.known import SHIPPED, read_corpus
from convfuzz.harness.backends.registry import BUILT_IN, BackendSpec
from convfuzz.harness.campaign.inline import run_inline
from convfuzz.harness.campaign.inputs import Inputs
from convfuzz.harness.campaign.messages import Setup
from convfuzz.harness.campaign.pool import BackendPool
from convfuzz.harness.campaign.sharing import Sharing
from convfuzz.harness.errors import UsageError
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.execution.limits import Limits
from convfuzz.harness.options.flags import Flags
from convfuzz.harness.options.parsing import parse_options
from convfuzz.harness.options.settings import Settings, load_settings
from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles import Valid, judge
from convfuzz.reports.results_file import read_results
from convfuzz.strategies import Support
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS

WRAPPER = """
import onnxruntime.backend as real

SUPPORTS = {"ops": ["Conv", "Pad"], "dtypes": {"float32", "float16"}, "only": "valid", "finite": True}


class Prepared:
    def __init__(self, model):
        self.real = real.prepare(model)
        self.is_strided = any(a.name == "strides" and max(a.ints) > 1 for a in model.graph.node[0].attribute)

    def run(self, inputs):
        return [y + 1 if self.is_strided else y for y in self.real.run(inputs)]


def prepare(model):
    return Prepared(model)
"""
SETTINGS = """
[tool.convfuzz]
rank = 1
without = "auto_pad, chains"

[tool.convfuzz.backends.mine]
spec = "onnx:wrapper.py"
supports = { ordinary-sizes = true, without = ["empty", "dynamic_shapes"], opsets = [13, 17] }
"""


def options_of(settings=None, **flags):
    return parse_options("run", Flags(workers=1, seed=1, cases=24, no_corpus=True, **flags), settings or Settings(), "")


def test_the_module_the_settings_and_the_flags_all_bind_fuzzing_and_shrinking(tmp_path):
    (tmp_path / "wrapper.py").write_text(WRAPPER)
    (tmp_path / "pyproject.toml").write_text(SETTINGS)
    options = options_of(
        load_settings(tmp_path), backend=["mine"], dtype=["float16,int8"], rank=["2"], out=tmp_path / "o"
    )
    with closing(BackendPool(Setup(options, []))) as pool:
        hello = pool.start()
        run_inline(options, Inputs(), pool, hello)
        with pytest.raises(UsageError, match=r"mine can be given no case of MaxPool, .* to ops = Conv, Pad$"):
            run_inline(replace(options, chains=(("MaxPool",),), out=tmp_path / "none"), Inputs(), pool, hello)
    results = read_results(options.out)
    mine = results.backends["mine"]
    assert results.operators == ["Conv", "Pad"]
    assert mine.executions > 0.95 * mine.offered
    assert "MaxPool" in mine.left_out.operators
    assert {"types other than float16", "inputs other than 2-D", "auto_pad", "empty tensors"} < {
        *mine.left_out.features
    }
    for name in "summary.md", "index.html":
        assert "types other than float16" in (options.out / name).read_text()
    # Unbounded, the planted fault shrinks to one spatial axis, in float32 and at opset 19.
    (planted,) = (each for each in results.findings if each.ops == ["Conv"])
    smallest = read_case(options.out / planted.path / "case.json")
    assert (smallest.tensors["x"].dtype, smallest.tensors["x"].rank) == ("float16", 4)
    assert smallest.opset in (13, 17)


def test_bad_declarations_name_where_they_stand(tmp_path):
    with pytest.raises(UsageError, match="--rank: expected a number of spatial axes from 0 to 4, found 'two'"):
        options_of(rank=["1,two"])
    (tmp_path / "pyproject.toml").write_text('[tool.convfuzz.backends.ort-cpu]\nsupports = { dtypes = "half" }')
    with pytest.raises(UsageError, match=r"pyproject.toml.*backends.ort-cpu.supports: dtypes: unknown type 'half'"):
        load_settings(tmp_path)
    adapter = BackendSpec("", "onnx-reference").sketch()
    with pytest.raises(Exception, match="SUPPORTS: unknown key 'rank'"):
        adapter.started({"supports": '{"rank": 2}'})
    adapter.started({"supports": '{"ranks": 2}'})
    with pytest.raises(Exception, match="it declares ranks = 2, and was asked for 1, 3"):
        Limits.of(adapter, Support(ranks=[1, 3]))


def test_a_narrow_backend_gets_half_a_batch_and_takes_nothing_from_a_wide_one():
    narrow = Support(ops="Conv", ranks=2, dtypes="float32")
    options = options_of(op=["Conv", "Pad"])
    sharing = Sharing(options, {"wide": Limits(), "narrow": Limits(narrow, narrow)})
    batch = sharing.batch(0, 64)
    assert batch == draw_batch(1, 0, 64, options.chains)
    judged = list(map(JudgedCase, batch))
    assert not sharing.further("wide", 0, judged, 1)
    assert sum(not narrow.outside(case) for case in batch + sharing.further("narrow", 0, judged, 1)) == 32


@pytest.mark.parametrize("name", ["torch-cpu", "onnx-reference", "onnx-shape-inference"])
def test_a_backend_alone_is_drawn_cases_that_it_can_judge_and_many_are_not_valid(name):
    adapter = BackendSpec("", name).sketch()
    adapter.details = {"quantised engines": "fbgemm onednn qnnpack x86"}

    def declines(case, verdict):
        try:
            return bool(adapter.request(case, verdict).job.get("blind"))
        except Unsupported:
            return True

    cases = draw_batch(1, 0, 300, CHAINS, None, [adapter.prefers])
    verdicts = [judge(case, values=False) for case in cases]
    assert sum(map(declines, cases, verdicts)) < 0.05 * len(cases)
    assert sum(not isinstance(verdict, Valid) for verdict in verdicts) > 0.15 * len(cases)


def test_what_an_adapter_prefers_holds_every_defect_that_was_found_on_it():
    """Otherwise a run of that backend alone would hardly find the defect, or its like, again."""
    defects = [defect for folder in SHIPPED.iterdir() for _, defect in read_corpus(folder)[0]]
    adapters = {name: BackendSpec(name, name).sketch() for name in BUILT_IN}
    outside = {
        each.id: adapters[each.backend].prefers.outside(each.case) for each in defects if each.backend in adapters
    }
    assert {id: reason for id, reason in outside.items() if reason} == {}

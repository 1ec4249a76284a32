"""Variants that have a worker of their own."""

from contextlib import closing
from dataclasses import replace

import psutil
import pytest
from faulty import conv, is_gone, plant, wait_for

from convfuzz.harness.adapter import Variant
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.options.settings import Settings
from convfuzz.harness.options.specs import resolve

SIZES = range(3, 10)


def with_a_second_worker(spec, share=1.0, **launch):
    adapter = resolve(spec, Settings()).make()
    plain = adapter.variants
    adapter.variants = lambda *given: [*plain(*given), Variant("other", share, worker="second")]
    adapter.launch_worker = lambda name: replace(adapter.launch(), **launch)
    backend = Backend(spec, adapter)
    backend.start()
    return closing(backend)


def failures(backend):
    trials = backend.examine([JudgedCase(conv(size)) for size in SIZES])
    found = [[(each.kind, each.variant.name) for each in trial.failures] for trial in trials]
    return dict(zip(SIZES, found, strict=True))


def test_each_worker_has_its_own_environment_deadline_and_blame(tmp_path):
    fault = """
        if os.environ.get("LEVEL") == "low":
            if x.shape[-1] == 4: state.setdefault("fuse", 3)
            if "fuse" in state: state["fuse"] -= 1
            if state.get("fuse") == 0: os.abort()
            if x.shape[-1] == 8: time.sleep(1000)
            if x.shape[-1] == 9: y += 1
    """
    # The shell stays the supervisor's parent, as a sanitizer does.
    prefix = ("sh", "-c", 'LEVEL=low "$@"; exit', "sh")
    with with_a_second_worker(plant(tmp_path, fault), prefix=prefix, slowdown=0.01) as backend:
        backend.adapter.deadline = 60
        found = {size: each for size, each in failures(backend).items() if each}
        assert backend.probe(JudgedCase(conv(9)), variant="other", fresh=True).result == "wrong_value"
        family = psutil.Process(backend._workers["second"].worker._supervisor.pid).children(recursive=True)
    assert found == {4: [("crash", "other")], 8: [("hang", "other")], 9: [("wrong_value", "other")]}
    assert len(family) == 2
    wait_for(lambda: all(map(is_gone, family)))


@pytest.mark.parametrize(("share", "tried"), [(1.0, True), (0.0, False)])
def test_a_worker_starts_when_needed_and_one_that_cannot_takes_its_variants_out(tmp_path, share, tried):
    with with_a_second_worker(plant(tmp_path), share, prefix=("no-such-sanitizer",)) as backend:
        assert not any(failures(backend).values())
        assert ("cannot run no-such-sanitizer" in backend.missing_workers.get("not run: second", "")) == tried
        assert backend.probe(JudgedCase(conv())).result == "pass"

"""What makes a campaign quick must not change what it finds."""

import pytest
from faulty import conv, started

from convfuzz.corpus.features import features
from convfuzz.harness.execution.isolation import Worker
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS


@pytest.fixture
def sent(monkeypatch):
    runs, run = [], Worker.run

    def recording(self, batch, **options):
        runs.extend(batch)
        return run(self, batch, **options)

    monkeypatch.setattr(Worker, "run", recording)
    return runs


def summary(trials):
    return [
        (trial.result, trial.reason, sorted(each.name for each, _ in trial.runs if trial.is_judged)) for trial in trials
    ]


def test_bundles_and_remembered_kernels_save_requests_and_change_no_result(sent):
    judged_cases = list(map(JudgedCase, draw_batch(2, 0, 200, [("Conv",), ("MaxPool",)], "valid")))
    with started("ort-cpu") as backend:
        alone = summary(backend.examine(judged_cases))
        requests = len(sent)
        again = summary(backend.examine(judged_cases))
    assert again == alone
    assert {"pass", "unsupported", "refused_valid"} <= {result for result, _, _ in alone}
    assert len(sent) - requests < requests / 2


def test_a_replay_asks_even_for_a_kernel_that_is_known_to_be_missing(sent):
    judged_cases = [JudgedCase(conv(dtype="float64"))]
    with started("ort-cpu") as backend:
        for every_variant, requests in (False, 1), (False, 1), (True, 2):
            (trial,) = backend.examine(judged_cases, every_variant=every_variant)
            assert (trial.result, len(sent)) == ("unsupported", requests)


def test_features_are_the_same_in_whatever_order_they_are_asked_for():
    for judged in map(JudgedCase, draw_batch(3, 0, 100, CHAINS, None)):
        whole = features(judged.case, judged.verdict)
        names = sorted(whole)
        assert [judged.lazy_features.get(name) for name in names] == [whole[name] for name in names]
        assert judged.lazy_features.get("Conv colour") is None
        assert list(judged.features.items()) == list(whole.items())

"""What makes a campaign quick must not change what it finds."""

from faulty import started

from convfuzz.corpus.features import features
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS


def summary(trials):
    return [
        (trial.result, trial.reason, sorted(each.name for each, _ in trial.runs if trial.is_judged)) for trial in trials
    ]


def test_bundles_and_remembered_kernels_change_no_result():
    """A backend bundles only kernels that have passed alone, so it is the second pass that takes the shortcuts."""
    judged_cases = list(map(JudgedCase, draw_batch(2, 0, 200, [("Conv",), ("MaxPool",)], "valid")))
    with started("ort-cpu") as backend:
        alone = summary(backend.examine(judged_cases))
        again = summary(backend.examine(judged_cases))
    assert again == alone
    assert {"pass", "unsupported", "refused_valid"} <= {result for result, _, _ in alone}


def test_features_are_the_same_in_whatever_order_they_are_asked_for():
    for judged in map(JudgedCase, draw_batch(3, 0, 100, CHAINS, None)):
        whole = features(judged.case, judged.verdict)
        names = sorted(whole)
        assert [judged.lazy_features.get(name) for name in names] == [whole[name] for name in names]
        assert judged.lazy_features.get("Conv colour") is None
        assert list(judged.features.items()) == list(whole.items())

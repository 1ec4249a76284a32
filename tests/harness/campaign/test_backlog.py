from convfuzz.corpus.conditions import Condition
from convfuzz.harness.campaign.backlog import Backlog
from convfuzz.harness.triage.identify.causes import Cause, PendingFailure

POOL = PendingFailure("b", "wrong_value", ["MaxPool"], [], case="packed")
CHAIN = PendingFailure("b", "wrong_value", ["Pad", "MaxPool"], [], case="packed")


def offered(backlog):
    return [pending.ops for _, pending in backlog.candidates([])]


def test_a_chain_waits_for_its_own_operator():
    assert offered(Backlog([], [CHAIN, POOL])) == [["MaxPool"]]


def test_a_chain_does_not_wait_for_ever_behind_an_operator_that_keeps_proving_known():
    known = Cause("id", "b", "wrong_value", ("MaxPool",), None, (Condition("MaxPool dilation", least=2),))
    backlog = Backlog([known], [CHAIN, POOL])
    for _ in range(4):
        backlog.note(POOL, fruitful=False)
    assert offered(backlog) == [["Pad", "MaxPool"], ["MaxPool"]]


def test_a_crash_like_no_finding_goes_before_one_that_is_like_some():
    known = Cause("id", "b", "crash", ("Conv",), "group-positive", (Condition("Conv batch", least=2),))
    crashes = [
        PendingFailure("b", "crash", ["Conv"], [rule], case="packed") for rule in ("group-positive", "weight-rank")
    ]
    assert Backlog([known], crashes).candidates([])[0][1].rules == ["weight-rank"]

import pytest

from convfuzz.harness.triage.bisection import Edge, bisect
from convfuzz.harness.triage.probing import Answer

ANSWERS = {".": Answer.PASSES, "x": Answer.FAILS, "?": Answer.SILENT}


def search(history, start=None):
    tested = []

    def test(release):
        tested.append(release)
        return ANSWERS[history[int(release)]]

    return bisect([str(index) for index in range(len(history))], test, start), tested


@pytest.mark.parametrize(
    ("history", "older", "newer"),
    [
        ("...xxxx..", Edge("3", "2", ()), Edge("6", "7", ())),
        ("xxxxx", Edge("0", None, ()), Edge("4", None, ())),
        (".x.......", Edge("1", "0", ()), Edge("1", "2", ())),
        ("..x???x..", Edge("2", "1", ()), Edge("6", "7", ())),
        ("?.??xx?..", Edge("4", "1", ("3", "2")), Edge("5", "7", ("6",))),
        ("??xx", Edge("2", None, ("1", "0")), Edge("3", None, ())),
    ],
)
def test_the_edges_are_found_around_releases_that_say_nothing(history, older, newer):
    assert search(history)[0] == (older, newer)


def test_no_failing_release_gives_no_edges():
    assert search("..?..")[0] is None


def test_few_releases_are_installed_and_none_twice():
    edges, tested = search("." * 20 + "x" * 30 + "." * 14, start="31")
    assert (edges[0].bad, edges[1].good) == ("20", "50")
    assert len(set(tested)) == len(tested) <= 14

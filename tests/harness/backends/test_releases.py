"""Real releases of onnxruntime, which convfuzz installs into its cache."""

import json

import pytest
from faulty import convfuzz, results_in

from convfuzz.corpus.known import SHIPPED

pytestmark = pytest.mark.extras

(FOLDED_MAXPOOL,) = SHIPPED.glob("ort-cpu/ort-cpu-pad-maxpool-wrong-value-*.json")


def test_releases_stand_side_by_side(tmp_path):
    backends = "--backend", "ort-cpu==1.24.4", "--backend", "ort-cpu"
    assert convfuzz("replay", FOLDED_MAXPOOL, *backends, "-n", 1, "--out", tmp_path).returncode == 0
    results = results_in(tmp_path)
    assert [replay["result"] for replay in results["replays"]] == ["wrong_value", "pass"]
    assert [(each["id"], each["status"]) for each in results["findings"]] == [(FOLDED_MAXPOOL.stem, "known")]


def test_bisect_takes_the_id_of_a_cause():
    cause = json.loads(FOLDED_MAXPOOL.read_bytes())["defect"]["cause"]
    output = convfuzz("bisect", cause, "--releases", "1.32.0,1.16.3,1.24.4").stdout
    assert "Introduced in 1.24.4; the last good release is 1.16.3." in output
    assert "Fixed in 1.32.0; the last bad release is 1.24.4." in output


def test_a_release_that_does_not_exist_is_a_clear_error(tmp_path):
    done = convfuzz("run", "--backend", "ort-cpu==0.0.1", "-n", 1, "--out", tmp_path)
    assert done.returncode == 2
    assert "ort-cpu==0.0.1 cannot start" in done.stderr

"""Kills backend workers at random during a long run, then checks what the run says and what it left behind.

python benchmarks/soak.py [BUDGET] [OUT]
"""

import json
import os
import random
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

CONVFUZZ = str(Path(sys.executable).with_name("convfuzz"))


def soak(budget, out, scratch):
    chance, seen, folders, kills = random.Random(0), set(), set(), 0
    command = [CONVFUZZ, "run", "--budget", budget, "--seed", "11", "-n", "2", "--out", str(out)]
    with psutil.Popen(command, env=os.environ | {"TMPDIR": scratch}) as run:
        while run.poll() is None:
            time.sleep(chance.uniform(0.1, 2))
            folders.update(path.name for path in out.glob("findings/*"))
            with suppress(psutil.Error, IndexError):
                seen.update(family := run.children(recursive=True))
                workers = [each for each in family if "supervisor.py" in " ".join(each.parent().cmdline())]
                chance.choice(workers).kill()
                kills += 1
    results = json.loads((out / "results.json").read_text())
    findings = results["findings"]
    lost = sum(backend["lost_workers"] for backend in results["backends"].values())
    print(f"{kills} workers killed, {lost} losses noticed, {results['cases']:,} cases, {len(findings)} findings")
    return {
        "lost findings": folders - {Path(finding["path"]).name for finding in findings},
        "cases blamed for a kill": [finding["id"] for finding in findings if "SIGKILL" in finding["observed"]],
        "harness errors": results["errors"],
        "processes left": [each.pid for each in seen if each.is_running()],
        "temporary files left": os.listdir(scratch),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as scratch:
        budget, out = [*sys.argv[1:], *["30m", out][len(sys.argv) - 1 :]]
        problems = soak(budget, Path(out), scratch)
    for what, found in problems.items():
        print(f"{what}: {found or 'none'}")
    sys.exit(any(problems.values()))

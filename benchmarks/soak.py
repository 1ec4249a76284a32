"""Kills backend workers at random during a long run, then checks what the run says and what it left behind.

Any flag but --out goes to `convfuzz run`, as in `--budget 30m`.
"""

import argparse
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


def soak(run_flags, out, scratch):
    chance, seen, folders, kills = random.Random(0), set(), set(), 0
    command = [CONVFUZZ, "run", "--seed", "11", "-n", "2", "--out", str(out), *run_flags]
    with psutil.Popen(command, env=os.environ | {"TMPDIR": scratch}) as run:
        while run.poll() is None:
            time.sleep(chance.uniform(0.1, 2))
            folders.update(path.name for path in out.glob("findings/*"))
            with suppress(psutil.Error, IndexError):
                family = run.children(recursive=True)
                seen.update(family)
                workers = [each for each in family if "supervisor.py" in " ".join(each.parent().cmdline())]
                chance.choice(workers).kill()
                kills += 1
    if not (out / "results.json").exists():
        sys.exit(f"convfuzz ended with status {run.returncode}")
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
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--out", metavar="DIR", help="keep the run's output here")
    options, run_flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as scratch:
        problems = soak(run_flags, Path(options.out or out), scratch)
    for what, found in problems.items():
        print(f"{what}: {found or 'none'}")
    sys.exit(any(problems.values()))

"""convfuzz beside the test that a user would write instead, and how it scales.

python benchmarks/speed.py baseline | workers | first_cause | growth | replay | latency | layers
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil

from convfuzz.corpus.formats.case_file import case_text
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.options.settings import Settings
from convfuzz.harness.options.specs import resolve
from convfuzz.strategies.batches import draw_batch

CONVFUZZ = str(Path(sys.executable).with_name("convfuzz"))
CONVS = ["--op", "Conv", "--only", "valid", "--backend", "ort-cpu", "--backend", "torch-cpu"]
AS_THE_PLAIN_TEST = ["--dtype", "float32", "--without", "gradients,heavy_windows,layouts"]
ONE_CIRCUMSTANCE = {"CONVFUZZ_INSTRUCTION_SETS": "none", "CONVFUZZ_MAX_THREADS": "1"}
QUICK_CASES = ["--op", "Pad", "--op", "DepthToSpace", "--only", "valid", "--backend", "ort-cpu"]


class Measured:
    """Runs a command to its end, and samples the CPU time of its processes. Sampling their `memory` slows them down."""

    def __init__(self, *command, core=None, sample=False, memory=False):
        if core is not None:
            cores = sorted(os.sched_getaffinity(0))
            command = "taskset", "--cpu-list", cores[core % len(cores)], *command
        self.peak, self.share_in_workers, self.share_in_controller = 0, 0.0, 0.0
        self._started, self._memory = None, memory
        began = time.monotonic()
        with psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
            while sample and run.poll() is None:
                self._sample(run)
                with suppress(psutil.TimeoutExpired):
                    run.wait(2)
            self.output = run.communicate()[0].decode()
        self.seconds = time.monotonic() - began
        assert run.returncode in (0, 1), self.output

    def _sample(self, run):
        with suppress(psutil.Error):
            family = [run, *run.children(recursive=True)]
            if self._memory:
                self.peak = max(self.peak, sum(each.memory_full_info().pss for each in family))
            workers = [each for each in family if "supervisor.py" in " ".join(each.cmdline())]
            if workers:
                own, whole = sum(run.cpu_times()[:2]), cpu_seconds(family)
                self._started = self._started or (own, whole)
                self.share_in_workers = cpu_seconds(workers) / whole
                self.share_in_controller = (own - self._started[0]) / max(whole - self._started[1], 1)


def cpu_seconds(processes):
    """A parent's times include those of its children that have ended."""
    return sum(sum(each.cpu_times()[:4]) for each in processes)


def campaign(*flags, **options):
    with tempfile.TemporaryDirectory() as out:
        measured = Measured(CONVFUZZ, "run", *flags, "--out", out, **options)
        return measured, json.loads(Path(out, "results.json").read_text())


def baseline(arguments):
    """The plain test counts distinct inputs. So here a case's further value sets count too, and geometries apart."""
    cases = arguments.cases or 15_000
    plain_test = sys.executable, Path(__file__).with_name("plain_given.py")
    ratios, limits, flags = [], [], CONVS
    if arguments.narrow:
        flags = CONVS + AS_THE_PLAIN_TEST
        os.environ.update(ONE_CIRCUMSTANCE)
    for seed in range(arguments.rounds):
        before = Measured(*plain_test, seed, min(cases, 3000), core=0)
        ours, results = campaign(*flags, "-n", 1, "--cases", cases, "--seed", seed, core=0, sample=True)
        after = Measured(*plain_test, seed, min(cases, 3000), core=0)
        inputs = results["cases"] + results["value_sets"]
        theirs, rate = statistics.harmonic_mean([float(before.output), float(after.output)]), inputs / ours.seconds
        ratios.append(rate / theirs)
        limits.append(rate / theirs / ours.share_in_workers)
        runs = sum(sum(each["variants"].values()) for each in results["backends"].values())
        print(
            f"plain @given {theirs:.0f}/s, convfuzz {rate:.0f}/s: {inputs / results['geometries']:.1f} inputs for each "
            f"of {results['geometries'] / ours.seconds:.0f} geometries/s, {runs / results['cases']:.1f} runs per case, "
            f"{ours.share_in_workers:.0%} of CPU time in the runtimes' processes"
        )
    ratio, limit = statistics.median(ratios), statistics.median(limits)
    print(f"median ratio {ratio:.2f}; with a harness that cost nothing, {limit:.2f}")


def workers(arguments):
    """Two separate runs side by side show what the machine's two cores give at best."""
    flags = "--cases", arguments.cases or 20_000, "--seed", 1
    one, _ = campaign(*flags, "-n", 1, core=0)
    two, _ = campaign(*flags, "-n", 2, sample=True)
    with ThreadPoolExecutor() as pool:
        beside = statistics.mean(pool.map(lambda core: campaign(*flags, "-n", 1, core=core)[0].seconds, (0, 1)))
    print(
        f"one worker on one core {one.seconds:.1f} s, two on two {two.seconds:.1f} s: {one.seconds / two.seconds:.2f}"
    )
    print(f"one worker beside another run {beside:.1f} s, so the machine gives {2 * one.seconds / beside:.2f}")
    print(f"against that one worker, two give {beside / two.seconds:.2f}")
    share = two.share_in_controller
    print(f"the controller took {share:.2%} of the CPU time, so it could feed {(1 - share) / share:.0f} workers")


def first_cause(arguments):
    times = []
    for seed in range(1, arguments.rounds + 1):
        with tempfile.TemporaryDirectory() as out:
            command = CONVFUZZ, "run", "--no-corpus", "--budget", "60s", "--seed", str(seed), "--out", out
            began = time.monotonic()
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
                next(line for line in run.stderr if ": found on " in line)
                times.append(time.monotonic() - began)
                run.terminate()
                run.communicate()
    print("the first cause was on the console after", ", ".join(f"{each:.1f} s" for each in times))


def growth(arguments):
    most = arguments.cases or 1_000_000
    seconds, peaks = [], []
    for cases in most // 10, most:
        measured, results = campaign(*QUICK_CASES, "--cases", cases, "--seed", 1, sample=True, memory=True)
        seconds.append(measured.seconds / results["cases"])
        peaks.append(measured.peak)
        print(f"{results['cases']:,} cases: {seconds[-1] * 1e6:.0f} µs each, peak {measured.peak >> 20} MiB")
    print(f"time per case x{seconds[1] / seconds[0]:.2f}, peak memory x{peaks[1] / peaks[0]:.2f}")


def replay(arguments):
    tenth = (arguments.cases or 10_000) // 10
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        for part in range(10):
            cases = Path(folder, "cases", str(part))
            cases.mkdir(parents=True)
            for index, case in enumerate(draw_batch(1, part, tenth, [("Conv",)], "valid")):
                (cases / f"{index}.json").write_text(case_text(case))
        for path in Path(folder, "cases", "0"), Path(folder, "cases"):
            seconds.append(Measured(CONVFUZZ, "replay", path, "--out", Path(folder, "out")).seconds)
    print(
        f"{tenth:,} cases {seconds[0]:.1f} s, {10 * tenth:,} cases {seconds[1]:.1f} s: x{seconds[1] / seconds[0]:.1f}"
    )


def latency(arguments):
    print(f"--help: {statistics.median(Measured(CONVFUZZ, '--help').seconds for _ in range(11)):.2f} s")
    cases = [case for case in draw_batch(1, 0, 50, [("Conv",)], "valid") if case.tensors["x"].dtype == "float32"]
    judged = JudgedCase(min(cases, key=lambda case: case.tensors["x"].data.size))
    for spec in "ort-cpu", "torch-cpu":
        with closing(Backend(spec, resolve(spec, Settings()).make())) as backend:
            backend.start()
            times = []
            for _ in range(21):
                began = time.monotonic()
                backend.probe(judged, variant="", fresh=True)
                times.append(time.monotonic() - began)
        print(f"{spec}: {statistics.median(times) * 1000:.0f} ms from killing a worker to its successor's first answer")


def layers(arguments):
    subprocess.run([sys.executable, Path(__file__).with_name("true_size.py"), str(arguments.cases or 0)], check=True)


if __name__ == "__main__":
    benchmarks = {each.__name__: each for each in (baseline, workers, first_cause, growth, replay, latency, layers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--rounds", type=int, default=3, help="of baseline and first_cause (default: %(default)s)")
    parser.add_argument("--cases", type=int, help="of the largest run")
    parser.add_argument("--narrow", action="store_true", help="hold baseline's run to what the plain test covers")
    arguments = parser.parse_args()
    benchmarks[arguments.benchmark](arguments)

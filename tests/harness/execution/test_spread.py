"""Instruction sets, thread counts and guard pages on the heap. The processor is made up, and the faults are planted."""

import platform
import subprocess
import sys
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pytest
from faulty import campaign, conv, plant, started

from convfuzz.corpus.known import read_corpus
from convfuzz.harness.adapter import Circumstances, Variant, native, processor
from convfuzz.harness.adapter.spread import Spread
from convfuzz.harness.backends.onnx.adapter import OnnxBackend
from convfuzz.harness.cli.accepting import accept_causes
from convfuzz.harness.execution import deaths, judging
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.triage.identify.survey import Survey, confinements
from convfuzz.harness.worker.runtime import Unavailable

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the levels are x86's")

AVX2 = frozenset({"sse4_1", "avx", "avx2", "fma"})
AVX512 = AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512_vnni"}
PLAIN = Variant("plain", circumstances=Circumstances("plain"))
SPIN = "sum(iter(lambda: 1, 0))"
DILATED = conv(5, dilations=(2,))

# ONNX's backend API has no threads, so a fault reads their number from the name of the variant that is running.
CIRCUMSTANCES = """
import sys
from convfuzz.harness.worker.traits import read
frame = sys._getframe()
while frame and not isinstance(frame.f_locals.get("variant"), str): frame = frame.f_back
threads = read(frame.f_locals["variant"]).threads if frame else 1
level = os.environ.get("ONEDNN_MAX_CPU_ISA")
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
def overrun(size=8192):
    block = libc.malloc(size)
    ctypes.string_at(block, size + 8)
    libc.free(ctypes.c_void_p(block))
"""
NAMING = """
Prepared.kernel_paths = property(
    lambda self: ["grouped" if "group" in str(self.model.graph.node[0]) else "gemm"]
)
"""


@pytest.fixture(autouse=True)
def made_up_processor(monkeypatch):
    monkeypatch.setattr(processor, "processor_flags", lambda: AVX2)
    for name in "CONVFUZZ_INSTRUCTION_SETS", "CONVFUZZ_MAX_THREADS", "ONEDNN_MAX_CPU_ISA", "ATEN_CPU_CAPABILITY":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def spreading(monkeypatch):
    """Planted backends take every level and thread count, and share their import, as torch-cpu does."""
    spread = cached_property(lambda self: Spread(self.build.env, variables=True))
    spread.__set_name__(OnnxBackend, "spread")
    launch = OnnxBackend.launch
    monkeypatch.setattr(OnnxBackend, "spread", spread)
    monkeypatch.setattr(OnnxBackend, "launch", lambda self: replace(launch(self), shares_import=True))
    monkeypatch.setattr(OnnxBackend, "variants", lambda self, *_: self.spread.over({PLAIN: self.spread.lower}))


def planted(folder, fault):
    return plant(folder, CIRCUMSTANCES + fault)


def reproducer(out, finding):
    return subprocess.run([sys.executable, out / "findings" / finding.id / "repro.py"], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("passing", "words"),
    [("SSE4.1", "AVX and above"), ("AVX-512", "AVX2 and below"), ("AVX", "3 levels from SSE4.1 to AVX-512")],
)
def test_a_title_gives_a_stretch_of_levels_by_its_end(passing, words):
    failing = [level for level in ("AVX-512", "AVX2", "AVX", "SSE4.1") if level != passing]
    assert list(confinements(Survey(None, {"instruction set": failing}, {"instruction set": [passing]}))) == [words]


def test_a_level_that_adds_nothing_for_a_type_gets_a_smaller_share(monkeypatch):
    monkeypatch.setattr(processor, "processor_flags", lambda: processor.LEVELS[2].flags)
    spread = Spread({}, variables=True)
    repeating = spread.repeating(frozenset({"avx", "avx2", "avx512f"}))
    assert [level.name for level in repeating] == ["avx512-vnni", "avx512"]
    made = spread.over({PLAIN: spread.lower}, repeating={(PLAIN, level) for level in repeating})
    shares = {variant.name: variant.share for variant in made}
    assert 0 < shares["plain+isa=avx512"] < shares["plain+isa=avx2"] == shares["plain+isa=avx"]


@pytest.mark.parametrize(
    ("flags", "env", "levels"),
    [
        (AVX512, {}, "AVX-512 VNNI, AVX-512, AVX2, AVX, SSE4.1"),
        (AVX512, {"ONEDNN_MAX_CPU_ISA": "avx2"}, "AVX2, AVX, SSE4.1"),
        (AVX512, {"CONVFUZZ_INSTRUCTION_SETS": "avx2, sse4.1"}, "AVX-512 VNNI, AVX2, SSE4.1"),
        (AVX2, {"CONVFUZZ_INSTRUCTION_SETS": "avx512"}, "AVX2"),
        (frozenset({"asimddp"}), {}, None),
    ],
)
def test_the_levels_are_those_that_the_processor_and_the_user_allow(monkeypatch, flags, env, levels):
    monkeypatch.setattr(processor, "processor_flags", lambda: flags)
    assert Spread(env, variables=True).started({}).get("instruction sets") == levels


@pytest.mark.parametrize(
    ("env", "message"),
    [({"CONVFUZZ_INSTRUCTION_SETS": "avx3"}, "unknown instruction set 'avx3'"), ({"CONVFUZZ_MAX_THREADS": "0"}, "'0'")],
)
def test_a_bad_setting_is_named(env, message):
    with pytest.raises(Unavailable, match=message):
        Spread(env, variables=True)


def test_no_variant_claims_more_threads_than_its_runtime_starts():
    assert Spread({}).thread_counts == [1, 3, 12, 32, 64]
    assert Spread({}, most_threads=8).thread_counts == [1, 3, 8]


def test_the_details_say_what_this_machine_cannot_do(monkeypatch, tmp_path):
    assert Spread({}, cpuid=True).started({})["CPUID hiding"] == "no: the processor lacks cpuid_fault"
    monkeypatch.setattr(processor, "processor_flags", lambda: AVX2 | {"cpuid_fault"})
    monkeypatch.setenv("CONVFUZZ_CACHE", str(tmp_path))
    monkeypatch.setenv("CC", "no-such-cc")
    details = Spread({}, cpuid=True).started({})
    assert details["instruction sets"] == "AVX2"
    assert details["CPUID hiding"] == details["heap guards"]
    assert details["heap guards"].startswith("no: there is no C compiler 'no-such-cc'")


@on_x86
def test_a_trapped_cpuid_is_answered_without_the_bits_above_a_level(tmp_path):
    """The handler is called by hand, since not every processor can trap the instruction."""
    main = """
        int main(void) {
            struct sigaction action;
            hide_cpuid();
            sigaction(SIGSEGV, NULL, &action);
            unsigned char code[] = {0x0F, 0xA2};
            ucontext_t context = {0};
            greg_t *regs = context.uc_mcontext.gregs;
            regs[REG_RIP] = (greg_t)code, regs[REG_RAX] = 1;
            action.sa_sigaction(SIGSEGV, &(siginfo_t){.si_code = SI_KERNEL}, &context);
            printf("%lld %lld", regs[REG_RIP] - (greg_t)code, regs[REG_RCX]);
            fflush(stdout);
            return *(volatile int *)8;
        }
    """
    program = tmp_path / "program"
    subprocess.run(
        ["cc", "-x", "c", "-", "-o", program], input=native.source_of("hide_cpuid") + main, text=True, check=True
    )
    done = subprocess.run(
        program, env={"HIDE_CPUID": processor.cpuid_bits_above(processor.LEVELS[-1])}, capture_output=True
    )
    stepped, features = map(int, done.stdout.split())
    sse41, fma, avx = (features >> bit & 1 for bit in (19, 12, 28))
    assert (stepped, sse41, fma, avx) == (2, 1, 0, 0)
    assert done.returncode == -11  # A real fault still kills.


@on_x86
@pytest.mark.usefixtures("spreading")
def test_a_cause_names_its_instruction_set_and_stays_open_on_a_machine_without_it(tmp_path, monkeypatch):
    spec = planted(tmp_path, "if level == 'SSE41' and max(dilations) > 1: y = -y")
    (finding,) = campaign(spec, tmp_path / "out", replay=[DILATED]).findings
    assert finding.summary == "Conv returns negated values with dilation ≥ 2 (SSE4.1)"
    assert finding.fails_under == {"instruction set": ["SSE4.1"], "threads": ["1", "3", "12", "32", "64"]}
    assert finding.passes_under == {"instruction set": ["AVX2", "AVX"]}
    assert "AssertionError" in reproducer(tmp_path / "out", finding).stderr

    accept_causes(tmp_path / "out", [], tmp_path / "corpus", "", "")
    assert [entry.variant for _, entry in read_corpus(tmp_path / "corpus")[0]] == ["plain+isa=sse4.1"]
    again = campaign(spec, tmp_path / "again", corpus=tmp_path / "corpus", cases=1)
    assert [cause.status for cause in again.causes] == ["known"]
    monkeypatch.setenv("CONVFUZZ_INSTRUCTION_SETS", "none")
    without = campaign(spec, tmp_path / "without", corpus=tmp_path / "corpus", cases=1)
    assert (without.causes, without.fixed) == ([], [])


@pytest.mark.usefixtures("spreading")
def test_a_cause_names_its_thread_counts_and_does_not_excuse_a_failure_on_one_thread(tmp_path, monkeypatch):
    monkeypatch.setenv("CONVFUZZ_INSTRUCTION_SETS", "none")
    fault = "if threads >= {} and max(dilations) > 1: y = -y"
    (finding,) = campaign(planted(tmp_path, fault.format(20)), tmp_path / "out", replay=[DILATED]).findings
    assert finding.summary == "Conv returns negated values with dilation ≥ 2 (32 threads or more)"
    assert finding.workaround == "Use one thread."

    accept_causes(tmp_path / "out", [], tmp_path / "corpus", "", "")
    spec = planted(tmp_path, fault.format("20 - 19 * (x.shape[-1] > 6)"))
    results = campaign(spec, tmp_path / "wider", replay=[conv(7, dilations=(2,))], corpus=tmp_path / "corpus")
    assert [cause.status for cause in results.causes] == ["new"]


@pytest.mark.usefixtures("spreading")
@pytest.mark.parametrize(
    ("cores", "wait", "kinds"), [(2, SPIN, []), (16, SPIN, ["hang"]), (2, "time.sleep(1000)", ["hang"])]
)
def test_threads_that_outnumber_the_cores_hang_only_if_they_block(tmp_path, monkeypatch, cores, wait, kinds):
    monkeypatch.setattr(judging, "usable_cores", lambda: cores)
    with started(planted(tmp_path, f"if threads > 1: {wait}")) as backend:
        backend.adapter.deadline = 0.1
        trial = backend.probe(JudgedCase(conv()), variant="plain+threads=12")
    assert trial.runs[-1][1].status == "hang"
    assert [failure.kind for failure in trial.failures if failure.variant.threads > 1] == kinds


@pytest.mark.usefixtures("spreading")
def test_a_worker_that_leaks_threads_is_replaced_before_they_add_up(tmp_path, monkeypatch):
    monkeypatch.setenv("CONVFUZZ_INSTRUCTION_SETS", "none")
    fault = """import threading
if threading.active_count() > 60: os.abort()
for _ in range(10 * (threads > 1)): threading.Thread(target=time.sleep, args=[1000], daemon=True).start()
"""
    cases = [JudgedCase(conv(size)) for size in range(3, 15)]
    with started(planted(tmp_path, fault)) as backend:
        only = dict.fromkeys(cases, lambda variant: variant.threads <= 3)
        trials = backend.examine(cases, every_variant=True, only=only)
    assert [[outcome.status for _, outcome in trial.runs] for trial in trials] == [["ok"] * 3] * len(cases)


@pytest.mark.parametrize("later", ["os.abort()", "time.sleep(1000)"])
def test_an_overrun_is_blamed_for_the_death_or_hang_of_a_later_case(tmp_path, later):
    fault = (
        f"if x.shape[-1] == 4: state['damaged'] = True; overrun()\nif x.shape[-1] == 7 and 'damaged' in state: {later}"
    )
    with started(planted(tmp_path, fault)) as backend:
        backend.adapter.deadline = 0.5
        trials = backend.examine([JudgedCase(conv(size)) for size in range(3, 9)])
    assert [trial.result for trial in trials] == ["pass", "crash", "pass", "pass", "pass", "pass"]
    assert [failure.variant.name for failure in trials[1].failures] == ["plain+guard-heap"]


@pytest.mark.parametrize(("damage", "results"), [("overrun()", ["crash", "pass"]), ("pass", ["pass", "refused_valid"])])
def test_a_refusal_that_does_not_repeat_is_put_down_to_an_earlier_overrun_if_there_is_one(tmp_path, damage, results):
    fault = f"if x.shape[-1] == 4: state['damaged'] = True; {damage}\nelif 'damaged' in state: raise KeyError('slot')"
    with started(planted(tmp_path, fault)) as backend:
        trials = backend.examine([JudgedCase(conv(4)), JudgedCase(conv(7))])
    assert [trial.result for trial in trials] == results


def test_an_overrun_that_hangs_its_own_case_is_no_hang(tmp_path):
    with started(planted(tmp_path, "if x.shape[-1] == 4: overrun(), time.sleep(1000)")) as backend:
        backend.adapter.deadline = 0.5
        (trial,) = backend.examine([JudgedCase(conv(4))])
    assert {failure.kind for failure in trial.failures} == {"crash"}


@pytest.mark.parametrize(
    ("fault", "dies"),
    [
        ("ctypes.memset(block + 5000, 0, 1)", True),
        pytest.param("ctypes.memset(block + 5008, 0, 1)", True, marks=on_x86),
        ("ctypes.memset(block - 40, 0, 1)", True),
        ("ctypes.memset(block, 0, 5000)", False),
        ("y += ctypes.string_at(block + 100, 1) != b'\\x5a'", False),
    ],
)
def test_the_guarded_heap_notices_one_stray_byte_and_hands_out_poison(tmp_path, fault, dies):
    fault = f"block = libc.malloc(5000)\n{fault}\nlibc.free(ctypes.c_void_p(block))"
    with started(planted(tmp_path, fault)) as backend:
        trial = backend.probe(JudgedCase(conv()), variant="plain+guard-heap")
    assert deaths.stray_access(trial.runs[-1][1]) == ("write" if dies else "")
    assert trial.result == ("crash" if dies else "pass")


@pytest.mark.usefixtures("spreading")
def test_an_overrun_and_the_wrong_values_that_it_gives_other_threads_are_one_cause(tmp_path, monkeypatch):
    monkeypatch.setenv("CONVFUZZ_INSTRUCTION_SETS", "none")
    fault = "if max(dilations) > 1 and threads == 1: overrun()\nelif max(dilations) > 1: y += random.randint(1, 9)"
    results = campaign(planted(tmp_path, fault), tmp_path / "out", replay=[DILATED])
    (finding,) = results.findings
    does = "reads outside" if platform.machine() == "x86_64" else "overruns"
    assert finding.summary == f"Conv {does} a heap buffer with dilation ≥ 2"
    assert reproducer(tmp_path / "out", finding).returncode == -11
    Path(tmp_path, "planted.py").write_text(Path(tmp_path, "planted.py").read_text().replace("size + 8", "size"))
    assert reproducer(tmp_path / "out", finding).returncode == 0


@on_x86
def test_harmless_overreads_of_one_kernel_are_one_cause_and_hide_nothing_else(tmp_path):
    fault = """
if max(dilations) > 1 or max(strides) > 1 or group > 1: overrun()
if bias: y += 1; overrun()
if x.shape[0] > 1: block = libc.malloc(8192); ctypes.memset(block + 8192, 0, 1)
"""
    spec = planted(tmp_path, fault)
    with (tmp_path / "planted.py").open("a") as source:
        source.write(NAMING)
    strided = conv(5, strides=(2,))
    assert len(campaign(spec, tmp_path / "out", replay=[DILATED, strided]).findings) == 1

    accept_causes(tmp_path / "out", [], tmp_path / "corpus", "", "")
    known = campaign(spec, tmp_path / "known", replay=[DILATED, strided], corpus=tmp_path / "corpus")
    assert [cause.status for cause in known.causes] == ["known"]
    others = [conv(5, group=2), conv(5, bias=True), conv(5, batch=2)]
    results = campaign(spec, tmp_path / "others", replay=others, corpus=tmp_path / "corpus")
    new = [(finding.kind, finding.cures[0].feature) for finding in results.findings if finding.status == "new"]
    assert {("crash", "Conv group"), ("wrong_value", "Conv bias input"), ("crash", "Conv batch")} <= set(new)

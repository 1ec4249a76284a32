from made_up_results import run_with_symptoms, small_run

from convfuzz.harness.cli.console import summarise
from convfuzz.reports.causes import essentials
from convfuzz.reports.kernels import KernelPath, kernel_paths, rows, summary
from convfuzz.reports.markdown import finding_report, job_summary
from convfuzz.reports.merge import merge
from convfuzz.reports.record import Finding, Results

LINE = "Kernels (thin is under 100 cases): ort-cpu 5 paths, 3 thin, 2 with a cause."


def test_the_map_has_each_paths_cases_failures_and_causes_and_those_that_only_triage_reached():
    (paths,) = kernel_paths(run_with_symptoms()).values()
    assert [(path.name, path.cases, path.is_thin, path.failed, path.causes) for path in paths] == [
        ("mlas conv direct", 100, False, 0, 0),
        ("mlas conv gemm", 99, True, 2, 1),
        ("mlas conv gemm tail", 0, True, 0, 1),
        ("mlas pad", 4, True, 1, 0),
        ("mlas pool", 300, False, 0, 0),
    ]


def test_merged_runs_add_up_their_paths():
    other = small_run()
    other.sessions[0].seed += 1
    paths = {path.name: path for path in kernel_paths(merge([small_run(), other]))["ort-cpu"]}
    assert paths["mlas conv gemm"] == KernelPath("mlas conv gemm", 198, 4, 1)


def test_a_long_row_is_split_by_its_next_word_and_no_path_is_lost():
    names = ["alone", "lib conv", *(f"lib conv jit{at // 5} form{at}" for at in range(10)), "lib pad a", "lib pad b"]
    laid_out = list(rows([KernelPath(name, 1, 0, 0) for name in names]))
    assert [start for start, _ in laid_out] == ["alone", "lib conv", "lib conv jit0", "lib conv jit1", "lib pad"]
    assert [path.name for _, members in laid_out for path in members] == names


def test_a_cause_names_the_kernels_of_all_its_findings_in_every_form(capsys, tmp_path):
    results = run_with_symptoms()
    assert results.causes[0].paths == ["mlas conv gemm", "mlas conv gemm tail"]
    summarise(results, tmp_path)
    for text in capsys.readouterr().out, job_summary(results):
        assert "mlas conv gemm; mlas conv gemm tail" in text
        assert LINE in text
    draft = finding_report(results.findings[0], results)
    assert "Kernels that can be at fault: `mlas conv gemm`\n" in draft


def test_beside_a_title_only_the_first_kernels_stand_and_without_any_nothing_does():
    many = Finding("a", "one", "crash", ["Conv"], paths=list("abcde"))
    assert essentials(many)["kernel"] == "a; b; c; and 2 more"
    assert "kernel" not in essentials(Finding("a", "one", "crash", ["Conv"]))
    assert summary(Results()) == ""

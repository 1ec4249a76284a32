"""A run's output folder. Every file is replaced in one step, and only files that convfuzz wrote are ever removed."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from convfuzz.corpus.formats.case_file import case_text
from convfuzz.corpus.formats.documents import read_bytes, write_atomically
from convfuzz.corpus.formats.errors import BadInput
from convfuzz.corpus.onnx.folder import write_test_data
from convfuzz.corpus.onnx.model import can_say
from convfuzz.harness.errors import UsageError
from convfuzz.oracles import Case, Valid, judge
from convfuzz.reports.html import html_report
from convfuzz.reports.junit import junit_xml
from convfuzz.reports.markdown import finding_report, job_summary
from convfuzz.reports.record import Finding, Results
from convfuzz.reports.results_file import FILE_NAME, read_results, results_text
from convfuzz.reports.text import printable

DIGESTS = ".digests"

_LOG = "triage.log"
_UNTRIAGED = "untriaged"
_PAGES = {"index.html": html_report, "junit.xml": junit_xml, "summary.md": job_summary}
_FINDING_FILES = ("case.json", "report.md", "model.onnx", "test_data_set_*/*put_*.pb")


class Folder:
    PROGRESS = ".progress.json"

    def __init__(self, path: Path) -> None:
        """Claim `path`, which must be new, empty or an earlier run's. Nothing in it changes yet."""
        self.path = path
        self.earlier = Results()
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(path, os.O_RDONLY)
            try:
                self._claim()
            except BaseException:
                self.close()
                raise
        except BlockingIOError:
            raise UsageError(f"another run is writing to {path}; choose another folder with --out") from None
        except FileExistsError:
            raise UsageError(f"cannot write to {path}: it is a file, not a folder") from None
        except OSError as error:
            raise UsageError(f"cannot write to {path}: {error.strerror}") from None

    def _claim(self) -> None:
        fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        names = sorted(name for name in os.listdir(self.path) if not name.startswith("."))
        advice = "choose a new or empty folder with --out"
        if FILE_NAME in names:
            try:
                self.earlier = read_results(self.path)
            except BadInput as problem:
                raise UsageError(f"{self.path} holds results that cannot be read ({problem}); {advice}") from None
            names = [name for name in names if name in _PAGES and not _is_our_page(self.path / name)]
        if names:
            raise UsageError(f"{self.path} holds other files ({names[0]}); {advice}")
        write_atomically(self.path / ".writable", "x")
        (self.path / ".writable").unlink()

    def close(self) -> None:
        os.close(self._lock)

    def clear(self) -> None:
        """Take away the earlier run."""
        for finding in self.earlier.findings:
            folder = self.path / finding.path
            if folder.is_symlink():
                folder.unlink()
                continue
            own = [file for pattern in _FINDING_FILES for file in folder.glob(pattern)]
            for file in *own, *(folder / Path(name).name for name in finding.reproducers):
                file.unlink(missing_ok=True)
            for empty in *folder.glob("test_data_set_*"), folder:
                with suppress(OSError):
                    empty.rmdir()
        for file in *self.path.glob(f"{_UNTRIAGED}/{'[0-9a-f]' * 16}.json"), *self.path.glob(".convfuzz-*.tmp"):
            file.unlink()
        for name in *_PAGES, DIGESTS, _LOG, self.PROGRESS:
            (self.path / name).unlink(missing_ok=True)

    def save_finding(self, finding: Finding, case: Case, results: Results) -> None:
        folder = self.path / finding.path
        write_atomically(folder / "case.json", case_text(case))
        write_atomically(folder / "report.md", finding_report(finding, results))
        for name, text in finding.reproducers.items():
            write_atomically(folder / Path(name).name, text)
        if can_say(case):
            verdict = judge(case)
            write_test_data(folder, case, verdict.outputs if isinstance(verdict, Valid) else None)

    def copy_finding(self, source: Path, path: str) -> None:
        """Files alone, without their permissions. The source may have been downloaded, so no link is followed."""
        if source.is_symlink():
            return
        for file in source.rglob("*"):
            if file.is_file() and not file.is_symlink():
                write_atomically(self.path / path / file.relative_to(source), read_bytes(file))

    def save_untriaged(self, case: Case) -> None:
        write_atomically(self.path / _UNTRIAGED / f"{case.digest.hex()}.json", case_text(case))

    def append_log(self, text: str) -> None:
        with (self.path / _LOG).open("a", encoding="utf-8") as file:
            file.write(printable(text))

    def append_digests(self, digests: bytes) -> None:
        with (self.path / DIGESTS).open("ab") as file:
            file.write(digests)

    def rewind_digests(self, size: int) -> bytes:
        """Forget the cases that ran after the last checkpoint, and return the others."""
        with (self.path / DIGESTS).open("a+b") as file:
            file.truncate(size)
            file.seek(0)
            return file.read()

    @property
    def progress(self) -> Path:
        return self.path / self.PROGRESS

    def save_results(self, results: Results) -> None:
        write_atomically(self.path / FILE_NAME, results_text(results))

    def save_reports(self, results: Results) -> None:
        self.save_results(results)
        self.save_pages(results)

    def save_pages(self, results: Results) -> None:
        for finding in results.findings:
            write_atomically(self.path / finding.path / "report.md", finding_report(finding, results))
        for name, render in _PAGES.items():
            write_atomically(self.path / name, render(results))


def _is_our_page(path: Path) -> bool:
    """Each page names convfuzz near its start."""
    if not path.is_file():
        return False
    with path.open("rb") as page:
        return b"convfuzz" in page.read(4096)

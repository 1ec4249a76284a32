"""The code blocks of the README and the docs, and a way to run the programs that they call."""

import multiprocessing
import os
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

# Imports are half the cost of a small campaign, so each command is forked from a process that has done them.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["convfuzz.harness.testing"])


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    text: str

    @property
    def commands(self):
        """Each command of a shell block, with the lines that the page shows it printing."""
        commands = []
        for line in filter(None, self.text.replace("\\\n", "").splitlines()):
            if self.language == "sh" or line.startswith("$ "):
                commands.append((line.removeprefix("$ "), []))
            else:
                commands[-1][1].append(line.strip())
        return commands


def blocks():
    for page in PAGES:
        for token in MarkdownIt().parse(page.read_text()):
            if token.type in ("fence", "code_block"):
                yield Block(f"{page.relative_to(ROOT)}:{token.map[0] + 1}", token.info, token.content)


def run_script(words, folder):
    """The exit status and output of an installed script. Packages in the folder's `site` count as installed."""
    with tempfile.NamedTemporaryFile("r") as log:
        process = _FORKS.Process(target=_become_script, args=(words, folder, log.name))
        process.start()
        process.join(600)
        process.kill()
        return process.exitcode, log.read()


def _become_script(words, folder, log):
    os.chdir(folder)
    with open(log, "a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.path.append(str(folder / "site"))
    sys.argv = words
    (script,) = entry_points(group="console_scripts", name=words[0])
    sys.exit(script.load()())

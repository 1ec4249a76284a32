"""Fetches Debian's arm64 packages through apt, with private state, so that it needs no root and changes nothing."""

import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from convfuzz.harness.worker.runtime import Unavailable

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def tool(command: Sequence[str | Path], doing: str, cwd: Path | None = None) -> str:
    """Run a build tool and return its output, or raise `Unavailable` with the end of its complaint."""
    try:
        done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    except OSError as error:
        raise Unavailable(f"could not {doing}: cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise Unavailable(f"could not {doing}: {done.stderr.strip()[-1500:]}")
    return done.stdout


def unpack(packages: Mapping[str, str], into: Path, mirror: str | None) -> None:
    """Unpack each package, from the suite that it maps to. apt checks them against Debian's signing keys."""
    if not (shutil.which("apt-get") and KEYRING.exists()):
        raise Unavailable("fetching Debian's packages needs apt and the package debian-archive-keyring")
    source = f"deb [arch=arm64 signed-by={KEYRING}] {mirror or _own_mirror()}"
    with tempfile.TemporaryDirectory(prefix="convfuzz-apt-") as scratch:
        state = Path(scratch)
        for folder in "lists/partial", "cache/archives/partial", "empty":
            (state / folder).mkdir(parents=True)
        (state / "status").touch()
        (state / "sources.list").write_text("".join(f"{source} {suite} main\n" for suite in {*packages.values()}))
        # The machine's hooks would refresh its own caches.
        (state / "apt.conf").write_text("#clear APT::Update;\n#clear APT::Architectures;\n")
        settings = {
            "APT::Architecture": "arm64",
            "APT::Default-Release": "",
            "APT::Update::Error-Mode": "any",
            "Acquire::Languages": "none",
            "Dir::Cache": state / "cache",
            "Dir::Etc::Preferences": state / "status",
            "Dir::Etc::PreferencesParts": state / "empty",
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": state / "empty",
            "Dir::State::Lists": state / "lists",
            "Dir::State::status": state / "status",
        }
        apt = ["apt-get", "-qq", f"-c={state / 'apt.conf'}", *(f"-o={key}={value}" for key, value in settings.items())]
        tool([*apt, "update"], "read Debian's package lists")
        wanted = [f"{package}/{suite}" for package, suite in packages.items()]
        tool([*apt, "download", *wanted], "download Debian's packages", cwd=state)
        for archive in state.glob("*.deb"):
            tool(["dpkg-deb", "--extract", archive, into], f"unpack {archive.name}")


def _own_mirror() -> str:
    """The Debian archive among this machine's sources: by its label, or by its address if apt has no lists yet."""
    listing = ["apt-get", "indextargets", "--format=$(REPO_URI)"]
    labelled = tool([*listing, "Label: Debian"], "read apt's sources").split()
    every = tool([*listing, "--no-release-info", "Component: main"], "read apt's sources").split()
    if mirrors := labelled or [address for address in every if address.rstrip("/").endswith("/debian")]:
        return mirrors[0]
    raise Unavailable("apt's sources name no Debian mirror: set the option `mirror`, or `root` for your own build")

"""Finds or fetches a build of the Arm Compute Library, and compiles the drivers against it."""

import platform
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

from convfuzz.harness.adapter import Build, built, cache_folder
from convfuzz.harness.worker.runtime import Unavailable

from .debian import tool, unpack

SOURCES = Path(__file__).parent / "worker"
RELEASES = {"20.08": ("bookworm", "libarm-compute20"), "24.11": ("trixie", "libarm-compute43")}
DEFAULT_RELEASE = "24.11"
FLAGS = ("-std=c++14", "-O1", "-w", "-pthread", "-Wl,--allow-shlib-undefined")
OPENCL_FLAGS = ("-DARM_COMPUTE_CL",)
STAND_IN_FLAGS = ("-shared", "-fPIC")

# The newer suite's C and C++ libraries serve both releases, and whatever a newer compiler builds.
_RUNTIME = dict.fromkeys(("libc6", "libstdc++6", "libgcc-s1", "picojson-dev"), "trixie")
_HEADERS = ("arm_compute", "support", "half", "CL")
_LOADER = "ld-linux-aarch64.so.1"
INCLUDE_FOLDERS = (".", "include", "usr/include/aarch64-linux-gnu")
LIBRARY_FOLDERS = ("build", "lib", "lib64", ".", "usr/lib/aarch64-linux-gnu")


@dataclass(frozen=True)
class Toolchain:
    """How to compile and run a program against one build. `emulator` is empty on Arm."""

    root: Path
    compiler: str
    includes: tuple[Path, ...]
    libraries: Path
    loader: Path
    emulator: tuple[str, ...]

    def command(self, program: Path, libraries: Sequence[str | Path] = ()) -> list[str]:
        path = ":".join(map(str, (*libraries, self.libraries, self.loader.parent)))
        return [*self.emulator, str(self.loader), "--library-path", path, str(program)]

    def compiled(self, source: str, product: str, flags: Sequence[str] = ()) -> Path:
        """The file `product`, built from one of the drivers' sources unless it is up to date."""
        folder = cache_folder("acl") / "drivers" / _digest(repr((self.root, source)).encode())
        names = [name for name in ("arm_compute", "arm_compute_core") if (self.libraries / f"lib{name}.so").exists()]
        status = (self.libraries / "libarm_compute.so").stat()
        texts = [path.read_bytes() for path in sorted(SOURCES.iterdir()) if path.suffix == ".h" or path.name == source]
        stamp = _digest(repr((self.compiler, FLAGS, flags, status.st_size, status.st_mtime_ns, texts)).encode())

        def build(into: Path) -> None:
            includes = [f"-I{path}" for path in self.includes]
            links = ["-Wl,--as-needed", f"-L{self.libraries}", *(f"-l{name}" for name in names), "-ldl"]
            command = [self.compiler, *FLAGS, *flags, *includes, str(SOURCES / source), "-o", str(into / product)]
            tool([*command, *links], f"compile {source} against {self.root}")

        return built(folder / stamp, build) / product


def toolchain(build: Build, name: str, *, fetch: bool) -> Toolchain:
    """The toolchain for a backend's build. Without `fetch`, a release that is not in the cache is `Unavailable`."""
    native = platform.machine() == "aarch64"
    compiler = str(build.options.get("compiler") or ("g++" if native else "aarch64-linux-gnu-g++"))
    emulator: tuple[str, ...] = () if native else ("qemu-aarch64", "-cpu", str(build.options.get("cpu", "cortex-a72")))
    needed = {compiler: "g++"} if native else {compiler: "g++-aarch64-linux-gnu", emulator[0]: "qemu-user"}
    if missing := {program: package for program, package in needed.items() if not shutil.which(program)}:
        raise Unavailable(
            f"it needs {' and '.join(missing)}: run `apt-get install {' '.join(missing.values())}`, "
            f"then `convfuzz backends --setup {name}`"
        )
    mirror = build.options.get("mirror")
    if own := build.options.get("root"):
        root = Path(own).expanduser().absolute()
    else:
        root = _release(build.version or DEFAULT_RELEASE, mirror, name, fetch=fetch)
    includes = [root / folder for folder in INCLUDE_FOLDERS if any((root / folder / h).is_dir() for h in _HEADERS)]
    if not any((folder / "arm_compute").is_dir() for folder in includes):
        raise Unavailable(f"{root} holds no arm_compute headers, itself or under include")
    libraries = next((root / name for name in LIBRARY_FOLDERS if (root / name / "libarm_compute.so").exists()), None)
    if libraries is None:
        raise Unavailable(f"{root} holds no libarm_compute.so, itself or under build, lib or lib64")
    loader = libraries / _LOADER
    if not loader.exists():
        loader = Path(tool([compiler, f"-print-file-name={_LOADER}"], "find the dynamic loader").strip()).resolve()
    return Toolchain(root, compiler, (*includes, _picojson(root, mirror)), libraries, loader, emulator)


def _release(version: str, mirror: str | None, name: str, *, fetch: bool) -> Path:
    if version not in RELEASES:
        raise Unavailable(f"Debian has {' and '.join(RELEASES)}, not {version}; for another, set the option `root`")
    folder = cache_folder("acl") / version
    if not (fetch or folder.exists()):
        raise Unavailable(f"it is not set up: run `make setup-all` or `convfuzz backends --setup {name}`")
    suite, library = RELEASES[version]

    def build(into: Path) -> None:
        unpack({**_RUNTIME, library: suite, "libarm-compute-dev": suite}, into, mirror)
        for archive in into.rglob("*-static.a"):
            archive.unlink()
        # The package also holds a `linux` folder, which would hide the kernel's headers.
        for path in (into / "usr/include/aarch64-linux-gnu").iterdir():
            if path.is_dir() and path.name not in _HEADERS:
                shutil.rmtree(path)

    return built(folder, build)


def _picojson(root: Path, mirror: str | None) -> Path:
    """A folder with the JSON parser's header, and no header of another architecture."""

    def build(into: Path) -> None:
        if (installed := Path("/usr/include/picojson.h")).exists():
            (into / "usr/include").mkdir(parents=True)
            shutil.copy(installed, into / "usr/include")
        else:
            unpack({"picojson-dev": _RUNTIME["picojson-dev"]}, into, mirror)

    if not (root / "usr/include/picojson.h").exists():
        root = built(cache_folder("acl") / "picojson", build)
    return root / "usr/include"


def _digest(data: bytes) -> str:
    return blake2b(data, digest_size=8).hexdigest()

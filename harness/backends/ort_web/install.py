"""Finds what ONNX Runtime Web needs: Node.js, Chromium and the npm package."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from convfuzz.harness.adapter import Build, built, cache_folder
from convfuzz.harness.worker.runtime import Unavailable

DEFAULT_VERSION = "1.31.1"

_BROWSERS = "chromium", "chromium-browser", "google-chrome", "google-chrome-stable"
_HEADLESS = (
    "--headless",
    "--no-first-run",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-extensions",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--enable-unsafe-webgpu",
    # On a busy machine, these would end a healthy GPU process and slow the tab that is not in front.
    "--disable-gpu-watchdog",
    "--disable-background-timer-throttling",
    "--disable-renderer-backgrounding",
)
_SOFTWARE_GPU = "--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--use-webgpu-adapter=swiftshader"


def node(build: Build) -> str:
    return _program(build, "node", ("node", "nodejs"), "Node.js 18 or later (apt packages nodejs and npm)")


def chromium(build: Build) -> str:
    return _program(build, "chromium", _BROWSERS, "Chromium (apt package chromium)")


def browser_flags(build: Build) -> list[str]:
    gpu = build.options.get("gpu_flags", _SOFTWARE_GPU)
    if not isinstance(gpu, list | tuple) or not all(isinstance(flag, str) for flag in gpu):
        raise Unavailable(f"the option gpu_flags must be a list of strings, not {gpu!r}")
    return [*_HEADLESS, *gpu]


def sandbox_flags() -> list[str]:
    """Chromium does not start as root with its sandbox on."""
    return ["--no-sandbox"] if os.geteuid() == 0 else []


def library(build: Build, backend: str) -> Path:
    """The folder of the package to test. A release that was asked for by number is installed on the way."""
    if "package" in build.options:
        return Path(str(build.options["package"])).expanduser().absolute()
    if build.version:
        install(build)
    folder = _home(build) / "node_modules" / "onnxruntime-web"
    if not folder.is_dir():
        raise Unavailable(
            f"the npm package onnxruntime-web {DEFAULT_VERSION} is not installed: "
            f"run `convfuzz backends --setup {backend}` or `make setup-all`"
        )
    return folder


def install(build: Build) -> None:
    def fetch(into: Path) -> None:
        npm = _program(build, "npm", ("npm",), "npm (apt package npm)")
        release = f"onnxruntime-web@{build.version or DEFAULT_VERSION}"
        quiet = "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts", "--loglevel=error"
        done = subprocess.run(
            [npm, "install", f"--prefix={into}", *quiet, release],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env={**os.environ, **build.env},
        )
        if done.returncode:
            raise Unavailable(f"npm could not install {release}: {' '.join(done.stderr.splitlines()[:2])}")

    if "package" not in build.options:
        built(_home(build), fetch)


def _home(build: Build) -> Path:
    version = build.version or DEFAULT_VERSION
    # npm would take much else in this place: a path, an address, a range.
    if not re.fullmatch(r"\d+\.\d+\.\d+(-[\w.-]+)?", version):
        raise Unavailable(f"{version!r} is not a release of onnxruntime-web, such as {DEFAULT_VERSION}")
    return cache_folder(f"onnxruntime-web-{version}")


def _program(build: Build, option: str, names: Sequence[str], what: str) -> str:
    path = build.env.get("PATH")
    if option in build.options:
        if found := shutil.which(os.path.expanduser(str(build.options[option])), path=path):
            return os.path.abspath(found)
        raise Unavailable(f"the option {option} names {build.options[option]!r}, which is not a program")
    for name in names:
        if found := shutil.which(name, path=path):
            return found
    raise Unavailable(f"{names[0]} is not on PATH: install {what}, or set the option {option}")

"""Finding, fetching and building the Arm Compute Library."""

import shutil

import pytest
from extra_backends import attempt, conv, running

from convfuzz.harness.adapter.base import Build
from convfuzz.harness.backends.acl import toolchain as acl_toolchain
from convfuzz.harness.backends.acl.adapter import AclCl, AclNeon
from convfuzz.harness.backends.acl.toolchain import STAND_IN_FLAGS, toolchain
from convfuzz.harness.execution.isolation import Worker
from convfuzz.harness.worker.runtime import Unavailable

pytestmark = pytest.mark.extras


def test_launch_without_setup_says_how_to_get_it_and_fetches_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("CONVFUZZ_CACHE", str(tmp_path))
    with pytest.raises(Unavailable, match="convfuzz backends --setup acl-neon"):
        AclNeon(Build()).launch()
    assert not any(tmp_path.iterdir())


def test_missing_programs_are_named_with_their_packages(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Unavailable, match=r"apt-get install g\+\+"):
        AclCl(Build()).launch()


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (Build(version="22.02"), "Debian has 20.08 and 24.11"),
        (Build(options={"rot": "x"}), "did you mean 'root'"),
        (Build(options={"root": "no such folder"}), "no arm_compute headers"),
        (Build(version="24.11", options={"opencl": "no such folder"}), "no folder with libOpenCL.so"),
    ],
)
def test_bad_settings_name_their_cause(build, complaint):
    with pytest.raises(Unavailable, match=complaint):
        AclCl(build).launch()


def test_an_own_build_is_the_one_that_runs(tmp_path, monkeypatch):
    debian = toolchain(Build(version="20.08"), "acl-neon", fetch=True)
    root = tmp_path / "my build"
    (root / "build").mkdir(parents=True)
    (root / "include").symlink_to(debian.includes[0])
    for library in debian.libraries.glob("libarm_compute*"):
        (root / "build" / library.name).symlink_to(library)
    monkeypatch.setenv("CONVFUZZ_CACHE", str(tmp_path / "cache"))
    (tmp_path / "cache/acl").mkdir(parents=True)
    (tmp_path / "cache/acl/picojson").symlink_to(debian.root)
    worker = Worker(AclNeon(Build(options={"root": str(root)})).launch())
    try:
        details = worker.start()
    finally:
        worker.close()
    assert details["version"] == "20.08"
    assert details["library"].startswith(str(root))


def test_a_call_that_the_stand_in_lacks_is_not_the_librarys_refusal(tmp_path, monkeypatch):
    sources = shutil.copytree(acl_toolchain.SOURCES, tmp_path / "sources")
    stand_in = sources / "stand_in_opencl.cpp"
    stand_in.write_text(stand_in.read_text().replace("clCreateKernel", "gone"))
    monkeypatch.setattr(acl_toolchain, "SOURCES", sources)
    with running(AclCl) as backend:
        trial = attempt(backend, conv())
    assert (trial.result, trial.reason) == ("unsupported", "the stand-in driver cannot serve clCreateKernel")


def test_a_product_is_rebuilt_only_when_its_source_changes(tmp_path, monkeypatch):
    tools = toolchain(Build(version="24.11"), "acl-cl", fetch=True)
    sources = shutil.copytree(acl_toolchain.SOURCES, tmp_path / "sources")
    monkeypatch.setattr(acl_toolchain, "SOURCES", sources)
    monkeypatch.setenv("CONVFUZZ_CACHE", str(tmp_path / "cache"))

    def build():
        return tools.compiled("stand_in_opencl.cpp", "libOpenCL.so", STAND_IN_FLAGS)

    built_at = build().stat().st_mtime_ns
    assert build().stat().st_mtime_ns == built_at
    (sources / "stand_in_opencl.cpp").write_text("#error broken on purpose\n")
    with pytest.raises(Unavailable, match="broken on purpose"):
        build()

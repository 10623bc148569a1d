import os
import shutil
from pathlib import Path

import pytest

from gpuready import probe
from gpuready.lab import hardware, simulator

pytest_plugins = ["pytester"]
ROOT = Path(__file__).parent.parent


def missing(why):
    """In CI a missing tool is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


@pytest.fixture(scope="session")
def captures():
    if not os.environ.get("GPUREADY_CAPTURES"):
        missing("GPUREADY_CAPTURES does not name the folder of real machines' output")
    return Path(os.environ["GPUREADY_CAPTURES"])


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    """`make check` runs the quick tests before these programs are installed, so whatever uses one is slow."""
    for item in items:
        if {"python39", "torch_python", "fabric_tools", "dnf", "lmod"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def _python(name):
    path = ROOT / ".tools" / name / "bin/python"
    if not path.exists():
        missing(f"{path} is not installed; `make test` installs it")
    return str(path)


@pytest.fixture(scope="session")
def torch_python():
    return _python("torch")


@pytest.fixture(scope="session")
def python39():
    return _python("python39")


@pytest.fixture(scope="session")
def lmod():
    """Return the script that gives bash the command `module`."""
    path = ROOT / ".tools/lmod/lmod/lmod/init/bash"
    if not path.exists():
        missing(f"{path} is not installed; `make test` installs it")
    return path


def _unpacked(name, program):
    """Return the folder of some of Debian's packages, and what lets their programs find their libraries."""
    folder = ROOT / ".tools" / name
    if not (folder / "usr/bin" / program).exists():
        missing(f"{folder} is not there; `make test` unpacks it")
    libraries = [*folder.glob("usr/lib/*-linux-gnu"), *folder.glob("lib/*-linux-gnu")]
    return folder, {"LD_LIBRARY_PATH": ":".join(map(str, libraries))}


@pytest.fixture(scope="session")
def fabric_tools():
    return _unpacked("fabric", "ibsim")


@pytest.fixture(scope="session")
def dnf():
    folder, environment = _unpacked("rpm", "dnf")
    modules, config = folder / "usr/lib/python3/dist-packages", folder / "usr/lib/rpm"
    return folder, {**environment, "PYTHONPATH": str(modules), "RPM_CONFIGDIR": str(config)}


class Folder:
    """A simulated machine that a test can damage, with its tools first on PATH."""

    def __init__(self, root, machine, monkeypatch):
        self.root = root
        simulator.write(machine, root)
        monkeypatch.setenv("PATH", f"{root / 'bin'}:/usr/bin:/bin")
        monkeypatch.delenv("SLURM_JOB_ID", raising=False)

    def snapshot(self, **request):
        return probe.collect({"sysroot": str(self.root), **request})

    def tool(self, name, script):
        (self.root / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.root / "bin" / name).chmod(0o755)

    def remove(self, *paths):
        for path in map(self.root.joinpath, paths):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


@pytest.fixture
def simulate(tmp_path_factory, monkeypatch):
    def make(model="h100", gpus=2, cpu=(1, 2, 1), host="n1", machine=None):
        machine = machine or hardware.build(host, [hardware.MODELS[model]] * gpus, cpu)
        return Folder(tmp_path_factory.mktemp("machine"), machine, monkeypatch)

    return make

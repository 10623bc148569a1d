"""What the boot program does where the lab cannot go. The vendors scenario has its ordinary work."""

import os
import subprocess

import pytest

from gpuready.common import bundle
from gpuready.common.errors import HostError
from gpuready.node.drivers import boot
from gpuready.node.drivers.layout import Layout
from gpuready.probe.machine import Machine

MIG = Layout("nvidia", mig={"0000:1b:00.0": ["3g.40gb"]})


def test_missing_device_files_are_made_with_the_kernels_numbers(simulate, monkeypatch):
    folder, made = simulate(), {}
    folder.remove("dev/nvidia-uvm", "dev/nvidiactl")
    (folder.root / "proc/devices").write_text("Character devices:\n195 nvidia-frontend\n508 nvidia-uvm\n")
    folder.tool("modprobe", f'echo "$@" >>{folder.root}/loaded')
    monkeypatch.setattr(os, "mknod", lambda path, _, number: (made.update({path.name: number}), path.touch()))
    boot.load_driver(Machine(str(folder.root)), Layout("nvidia"))
    numbers = {"nvidiactl": (195, 255), "nvidia-uvm": (508, 0), "nvidia-uvm-tools": (508, 1)}
    assert made == {name: os.makedev(*pair) for name, pair in numbers.items()}
    assert (folder.root / "loaded").read_text() == "nvidia-uvm\n"
    assert (folder.root / "dev/nvidia-uvm").stat().st_mode & 0o777 == 0o666


def test_a_mig_mode_that_stays_pending_asks_for_a_reboot(simulate):
    folder = simulate("a100")
    (folder.root / "real").mkdir()
    real = (folder.root / "bin/nvidia-smi").rename(folder.root / "real/nvidia-smi")
    folder.tool("nvidia-smi", f'case "$*" in *-mig*) echo "All done.";; *) exec {real} "$@";; esac')
    with pytest.raises(HostError, match="Reboot: the MIG mode of 0000:1b"):
        boot.partition_gpus(Machine(str(folder.root)), MIG)
    assert "only when the GPU is reset" in folder.snapshot(parts=["platform"]).platform.reboot_asked


@pytest.mark.parametrize(("model", "layout"), [("a100", MIG), ("mi300x", Layout("amd", compute_partition="cpx"))])
def test_nothing_is_partitioned_under_a_job(simulate, model, layout):
    folder = simulate(model)
    (folder.root / "proc/9").mkdir()
    for name in ("comm", "cmdline"):
        (folder.root / "proc/9" / name).write_text("slurmstepd")
    with pytest.raises(HostError, match="jobs are running"):
        boot.partition_gpus(Machine(str(folder.root)), layout)
    assert layout.differs(folder.snapshot(parts=["gpus", "platform"]))


@pytest.mark.slow
def test_the_zipapp_and_the_installer_load_on_the_oldest_python(tmp_path, python39):
    path = tmp_path / "gpuready.pyz"
    path.write_bytes(bundle.zipapp())
    done = subprocess.run([python39, "-I", path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (
        2,
        "usage: gpuready.pyz load-driver|partition-gpus|backup|health|before-job|metrics|power\n",
    )
    load = "from gpuready.node.drivers import install; from gpuready.common import serde; "
    load += "from gpuready.node.drivers.install_request import DriverInstallRequest as Request; "
    load += "print(serde.load(Request, dict(vendor='amd', manager='dnf', source='vendor'), '').digest[:0], 'ok')"
    assert (
        subprocess.check_output([python39, "-S", "-c", load], env={"PYTHONPATH": str(path)}, cwd=tmp_path) == b" ok\n"
    )

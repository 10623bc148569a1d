"""What scripts/demo shows, logs and does after a failure. Shell scripts stand in for the commands that need a lab."""

import shutil
import subprocess

import pytest

from gpuready.validate.report import text
from tests.conftest import ROOT
from tests.validate.report.samples import report, result

PLAY = """
for role in preflight base preflight slurm; do
    for task in $(seq 50); do printf 'TASK [gpuready.cluster.%s : Task] ***\\nchanged: [nv1]\\n' $role; done
done
printf 'Nodes:   ctl: controller\\n         nv[1-2]: 2 GPUs\\nChanged: ctl: base\\n'
"""
GPUREADY = """
case $* in
    "lab up") echo Starting ctl; echo The lab is up ;;
    *quick*) cat broken; ! grep -q 'NOT READY' broken ;;
    check*) echo 'Training across nodes: 2 jobs'; cat healthy ;;
esac
"""
SSH = """
case $4 in
    sbatch*) echo 31 ;;
    *slurm-31.out) echo Traceback ;;
    "gpuready why 31") cat answer ;;
esac
"""
ANSWER = "job 31: user_code, rank 3 on amd2\n  fix: Correct it.\n"


def summary(*results):
    return "".join(f"{line}\n" for _, line in text.summary(report(*results, simulated=True)))


@pytest.fixture
def demo(tmp_path):
    def run(play=PLAY, ssh=SSH, **files):
        """Return the exit status, the output and the log."""
        shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
        (tmp_path / ".venv/bin").mkdir(parents=True)
        stand_ins = {"gpuready": GPUREADY, "ansible-playbook": play, "ssh": ssh, "scp": "", "../../scripts/setup": ""}
        for name, script in stand_ins.items():
            (tmp_path / ".venv/bin" / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / ".venv/bin" / name).chmod(0o755)
        usual = {
            "healthy": summary(result(check="job.multi_node", message="4 ranks trained")),
            "broken": summary(result(), result("fail", "nv2", "gpu.pci", "1 GPU on the PCI bus")),
            "answer": ANSWER,
        }
        for name, content in {**usual, **files}.items():
            (tmp_path / name).write_text(content)
        done = subprocess.run([tmp_path / "scripts/demo"], input="", capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr, (tmp_path / "demo.log").read_text()

    return run


def test_the_terminal_gets_the_story_and_the_log_everything(demo):
    status, shown, log = demo()
    assert status == 0, shown
    story = ["[1/5", "Starting ctl", "preflight base slurm\n", "nv[1-2]: 2 GPUs", "Training across", "4 ranks trained"]
    story += ["  READY", "nv2: 1 GPU on the PCI bus", "fix: Mend it.", "NOT READY", "[5/5", "rank 3 on amd2"]
    places = [shown.index(part) for part in story]
    assert places == sorted(places)
    assert (len(shown.splitlines()) < 40, "TASK" in shown, "Traceback" in shown) == (True, False, False)
    assert (log.count("TASK"), "Traceback" in log, ANSWER in log) == (200, True, True)


def test_a_failed_playbook_ends_it_with_the_first_error_and_the_end_of_the_log(demo):
    status, shown, _ = demo(play=f"echo '[ERROR]: no mirror'\n{PLAY}echo PLAY RECAP; exit 2")
    assert (status, "[3/5" in shown) == (2, False)
    assert shown.endswith("PLAY RECAP\n\nThe first error: [ERROR]: no mirror\n")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"broken": summary(result())}, "should have given the verdict NOT READY"),
        ({"answer": "job 31: unknown\n"}, "should have named"),
        ({"ssh": "echo Connection refused; exit 255"}, "Connection refused"),
    ],
)
def test_a_wrong_diagnosis_or_a_lost_connection_fails_it_with_the_gpu_mended(demo, change, said):
    status, shown, log = demo(**change)
    assert (status != 0, said in shown, "lab mend gpu-lost nv2" in log) == (True, True, True), shown

"""The controller's container is deleted with its disk, and a bare one takes its place. These tests run in order."""

import json
from types import SimpleNamespace

import pytest
import yaml

from gpuready.lab import layout
from gpuready.lab.podman import inspect, podman

RESTORE = "playbooks/restore.yml"
BACKUPS = "/var/lib/gpuready/controller-backups"
HISTORY = "sacct -naXP -S 2020-01-01 -s CD -E now -o JobName"
# Without what the controller's loss does not concern.
SMALL = {"environments_enabled": False, "apptainer_enabled": False}


def submit(lab, options, script):
    return lab.sh("ctl", f"sbatch --parsable -o /dev/null {options} --wrap '{script}'", "researcher")


@pytest.fixture(scope="module")
def jobs(lab):
    (lab.folder / "group_vars").mkdir(exist_ok=True)
    (lab.folder / "group_vars/all.yml").write_text(yaml.safe_dump({**SMALL, "backup_dir": "fetched"}))
    lab.play()  # all of it, or the restore would be the first to set up the GPUs, under a job
    lab.sh("ctl", "srun -J old true", "researcher")
    lab.until("ctl", f"{HISTORY} | grep -q old")
    lab.sh("ctl", "scontrol create PartitionName=urgent Nodes=ALL")  # which no slurm.conf has
    work = 'srun sh -c "until [ -e go ]; do touch alive; sleep 0.5; done"; srun echo survived >result'
    running = submit(lab, "-J running -p urgent --gpus=2 -c1 --mem=100M", work)
    lab.until("ctl", "test -e ~/alive", "researcher")
    pending = submit(lab, f"-J pending --gpus=1 -c1 --dependency=afterok:{running}", "echo ran >waited")
    return SimpleNamespace(running=running, pending=pending)


def backup_check(lab):
    results = lab.check("--level", "quick")["results"]
    return next(result for result in results if (result["check"], result["host"]) == ("slurm.backup", "ctl"))


def test_the_timer_backs_up_for_root_alone_and_the_check_sees_a_stale_backup(lab, jobs):
    lab.sh("ctl", "systemctl is-active gpuready-backup.timer")
    lab.sh("ctl", """echo '{"taken_at": 1}' >/var/lib/gpuready/backup-status.json""")
    assert backup_check(lab)["status"] == "warn"
    lab.sh("ctl", "systemctl start gpuready-backup")
    assert backup_check(lab)["status"] == "pass"
    modes = lab.sh("ctl", f"stat -c '%U %a' {BACKUPS} {BACKUPS}/*").splitlines()
    assert (modes[0], set(modes[1:]), len(modes) >= 3) == ("root 700", {"root 600"}, True)


def test_the_playbook_fetches_one(lab, jobs):
    lab.play(playbook="playbooks/backup.yml", backup_keep=1)
    (fetched,) = (lab.folder / "fetched").iterdir()
    assert (fetched.stat().st_mode & 0o777, lab.sh("ctl", f"ls {BACKUPS}")) == (0o600, fetched.name)


def destroy_the_controller(lab):
    container = lab.containers.container("ctl")
    old = inspect("container", container)
    address = old["NetworkSettings"]["Networks"][lab.containers.name]["IPAddress"]
    node = layout.nodes(layout.LabOptions(**json.loads((lab.folder / "lab.json").read_text())))[0]
    podman("rm", "--force", "--time=0", container)
    lab.containers.add(node, address, old["ImageName"], lab.folder / "keys", "ctl")
    podman("start", container)
    lab.until("ctl", "systemctl is-system-running | grep -qE 'running|degraded'")
    lab.sh("nv1", "ip neighbour flush all")  # a new MAC


def test_a_damaged_backup_and_one_that_would_kill_a_job_change_nothing(lab, jobs):
    jobs.late = submit(lab, "-J late -c1 --mem=100M", "touch late; until [ -e stop ]; do sleep 0.5; done")
    lab.until("ctl", "test -e ~/late", "researcher")
    destroy_the_controller(lab)
    (fetched,) = (lab.folder / "fetched").iterdir()
    (lab.folder / "cut.tar.gz").write_bytes(fetched.read_bytes()[:-100])
    assert "is not a whole backup" in lab.play(playbook=RESTORE, succeeds=False, restore_file="../cut.tar.gz").text
    assert f"before the start of job {jobs.late}," in lab.play(playbook=RESTORE, succeeds=False).text
    lab.sh("ctl", "test ! -e /etc/slurm; test ! -e /var/lib/gpuready")


def test_the_queue_and_the_history_return_and_no_id_is_used_twice(lab, jobs):
    lab.sh("ctl", "touch stop", "researcher")
    lab.play(playbook=RESTORE)
    listing = lab.sh("ctl", "squeue -h -S i -O JobID,State,RestartCnt").split()
    assert listing == [jobs.running, "RUNNING", "0", jobs.pending, "PENDING", "0"]
    lab.sh("ctl", "rm alive", "researcher")
    lab.until("ctl", "test -e ~/alive", "researcher")
    lab.sh("ctl", "touch go", "researcher")
    assert int(submit(lab, "-J new -c1", "true")) > int(jobs.late)
    lab.until("ctl", f"test $({HISTORY} | wc -l) = 4")
    assert set(lab.sh("ctl", HISTORY).split()) == {"old", "running", "pending", "new"}
    assert lab.sh("ctl", "cat result waited", "researcher").split() == ["survived", "ran"]
    lab.sh("ctl", f"test ! -e /var/lib/gpuready/restore; ls {BACKUPS}/*.tar.gz")


def test_then_there_is_nothing_to_change_or_to_restore(lab, jobs):
    assert lab.play("--tags", "slurm,backup").changed == {}
    assert "slurmctld runs on ctl" in lab.play(playbook=RESTORE, succeeds=False).text

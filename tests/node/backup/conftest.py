"""A controller in a folder. Scripts stand in for Slurm's and MariaDB's commands, and print what the real ones do."""

import os
import struct
import time

import pytest

from gpuready.node.backup import take
from gpuready.node.managed import HEADER
from gpuready.probe.machine import Machine

STATE = "/var/lib/slurm/slurmctld"
KEY = b"k" * 128
CONFIG = take.BackupConfig("/backups", keep=2, interval_hours=6)
DUMP = "CREATE DATABASE `acct`;\nUSE `acct`;\nINSERT INTO jobs VALUES (1);\n"
_SHOWN = (
    f"ClusterName = lab\nFirstJobId = 5\nMaxJobId = 67043328\nSLURM_VERSION = 24.11.5\nStateSaveLocation = {STATE}\n"
)
_TOOLS = {
    "scontrol": """case "$*" in show*) cat config;; *partitions) cat partitions;;
        *) echo "$@" >updated; cp next_queue "./$STATE/job_state";; esac""",
    "squeue": 'case "$*" in *%Z) echo /home/ada/run;; *) cat jobs;; esac',
    "systemctl": "true",
    "mariadb-dump": 'for word; do case $word in --result-file=*) cat dump >"${word#*=}";; esac; done',
    "mariadb": """case "$*" in *--execute=*) echo 100; exit;; esac
        sql=$(cat); case $sql in *cluster_table*) cat made; exit;; SELECT*) cat databases; exit;; esac
        echo acct >databases; echo "$sql" >loaded; ! [ -e fail ]""",
}


def queue(last_job_id, written_at):
    return struct.pack(">I17sHQIQ", 17, b"PROTOCOL_VERSION", 10752, written_at, last_job_id, 0) + b"the jobs"


class Controller(Machine):
    def __init__(self, root):
        super().__init__(str(root))
        self.search_path = f"{root}/bin:{os.environ['PATH']}"
        for name, script in _TOOLS.items():
            self.put(f"bin/{name}", f"#!/bin/sh\ncd {root}; STATE={STATE}\n{script}\n", 0o755)
        self.put("proc/self/mountinfo", "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n")
        self.put("databases", "mysql\n")
        self.put("made", "1700000000\n")
        self.path("run").mkdir()

    def put(self, path, content, mode=0o644):
        target = self.path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content if isinstance(content, bytes) else content.encode())
        target.chmod(mode)

    def share_state(self):
        self.put("proc/self/mountinfo", f"1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 0:9 / {STATE} rw - nfs4 nas:/s rw\n")


@pytest.fixture
def controller(tmp_path, monkeypatch):
    """Job 7 runs, and job 8 waits."""
    monkeypatch.setattr(take, "_SAVE_SECONDS", 0)
    made, now = Controller(tmp_path / "old"), int(time.time())
    made.put("config", _SHOWN)
    made.put("jobs", f"7|7|1|{now - 60}|{now - 50}|R|nv[1-2]\n8|8|1|{now - 40}|N/A|PD|\n")
    made.put("partitions", "PartitionName=main Nodes=nv[1-2]\n")
    made.put("dump", DUMP)
    made.put("etc/munge/munge.key", KEY, 0o400)
    made.put("etc/slurm/slurm.conf", f"{HEADER}Include /opt/site.conf\nAuthAltParameters=jwt_key=/opt/jwt.key\n")
    made.put("etc/slurm/slurmdbd.conf", f"{HEADER}StoragePass=secret\n", 0o600)
    made.put("etc/slurm/site/prolog", "#!/bin/sh\n", 0o750)
    made.put("opt/site.conf", "MinJobAge=600\n")
    made.put("opt/jwt.key", "token key", 0o600)
    made.put(f"{STATE}/job_state", queue(9, now - 30), 0o600)
    made.put(f"{STATE}/job_state.old", queue(8, now - 45), 0o600)
    made.put(f"{STATE}/heartbeat", "beat")
    made.put(f"{STATE}/clustername", "lab|123")
    made.put(f"{STATE}/hash.8/job.8/script", "#!/bin/sh\ntrain\n", 0o700)
    return made


@pytest.fixture
def backup(controller):
    return take.take(controller, CONFIG)


@pytest.fixture
def bare(tmp_path):
    made = Controller(tmp_path / "new")
    made.path("etc").mkdir()
    return made

"""The node's side, in a folder, with stand-ins for systemctl, the database's clients and dnf."""

import contextlib
import os
import tarfile
from pathlib import Path

import pytest

from gpuready.common.errors import HostError, InputError
from gpuready.node.backup import state_folder
from gpuready.node.packages.dnf import Dnf
from gpuready.node.packages.update import Update
from gpuready.node.slurm import upgrade_backup
from gpuready.node.slurm.upgrade import Upgrade
from gpuready.probe.machine import Machine

DUMP = 'for a; do case $a in --defaults-file=*) login=${a#*=};; --result-file=*) cp "$login" "${a#*=}";; esac; done'
RPM = """
version=$(cat $ROOT/version)-1.el9
for name in slurm slurm-slurmctld; do echo $name $version slurm-$version.src.rpm; done
echo glibc 2.34-100.el9 glibc-2.34-100.el9.src.rpm
"""
DNF = """
case "$*" in
*repoquery*) printf '%s 26.05.1-1.el9\\n' slurm slurm-slurmctld;;
*check-update) printf '\\nglibc.x86_64   2.34-125.el9   baseos\\na-long-name.noarch\\n   1:2-3.el9  appstream\\n'
    printf 'Obsoleting Packages\\nnew.x86_64 1-1 baseos\\n'; exit 100;;
*' install '*) [ ! -e $ROOT/no-install ] && echo 26.05.1 >$ROOT/version;;
esac
"""


class Node:
    def __init__(self, root, monkeypatch):
        self.root = root
        monkeypatch.setenv("PATH", f"{root}/bin:/usr/bin:/bin")
        monkeypatch.setenv("ROOT", str(root))
        self.put("version", "24.11.5")
        self.put("run/keep", "")
        self.put("proc/self/mountinfo", "1 0 8:1 / / rw - ext4 /dev/sda1 rw")
        self.put("state/job_state", "jobs")
        self.put("etc/slurm/slurm.conf", "StateSaveLocation=/state")
        self.put("etc/slurm/slurmdbd.conf", "StorageUser=slurm\nStoragePass=s3cret")
        tools = {"rpm": RPM, "dnf": DNF, "mariadb-dump": DUMP, "mariadb": "echo 1000", "sacctmgr": "", "sinfo": ""}
        for name, script in {**tools, "systemctl": '[ "$1" != show ] || echo running', "journalctl": ""}.items():
            self.tool(name, script)
        self.machine = Machine(str(root))
        self.manager = Dnf(self.machine, ["slurm", "slurm-slurmctld"])

    def put(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text + "\n")

    def tool(self, name, script):
        self.put(f"bin/{name}", f'#!/bin/sh\necho {name} "$@" >>$ROOT/calls\n{script}')
        (self.root / "bin" / name).chmod(0o755)

    def calls(self):
        text = (self.root / "calls").read_text()
        (self.root / "calls").unlink()
        return text

    def upgrade(self):
        return Upgrade(self.manager).apply("26.05", "/backups", compute=True)


@pytest.fixture
def node(tmp_path, monkeypatch):
    return Node(tmp_path, monkeypatch)


def test_the_order_of_an_upgrade_and_its_private_backup(node):
    folder = node.machine.path(node.upgrade())
    calls = node.calls()
    order = ("stop slurmdbd", "mariadb-dump", "stop slurmctld", " install ", "start slurmdbd", "sacctmgr")
    places = [calls.index(call) for call in (*order, "start slurmctld", "restart slurmd")]
    assert places == sorted(places)
    assert ("s3cret" in calls, "s3cret" in (folder / "database.sql").read_text()) == (False, True)
    modes = {path.name: path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())}
    assert modes == {folder.name: 0o700, "config.tar": 0o600, "database.sql": 0o600, "state.tar": 0o600}


def test_a_rerun_leaves_a_converting_slurmdbd_and_the_backup_alone(node):
    node.tool("systemctl", '[ "$1" != show ] || echo failed')
    with pytest.raises(HostError, match="The new slurmdbd does not run"):
        node.upgrade()
    assert "start slurmctld" not in node.calls()
    assert "infinity" in next(node.root.glob("etc/systemd/system/slurmdbd.service.d/*")).read_text()
    node.tool("systemctl", '[ "$1" != show ] || echo running')
    folder = node.upgrade()
    calls = node.calls()
    assert [call for call in ("stop", "restart slurmdbd", "dump", " install ") if call in calls] == []
    assert os.listdir(node.root / "backups") == [Path(folder).name]


def test_a_slurmdbd_that_waits_for_its_database_is_not_waited_for(node, monkeypatch):
    monkeypatch.setattr("gpuready.node.slurm.upgrade.time.sleep", lambda seconds: None)
    node.tool("sacctmgr", "exit 1")
    node.tool("journalctl", "echo The database must be up when starting the MYSQL plugin")
    with pytest.raises(HostError, match="The database must be up"):
        node.upgrade()


@pytest.mark.parametrize("step", ["dump", "install"])
def test_a_failure_before_anything_has_moved_brings_the_old_daemons_back(node, step):
    node.tool("mariadb-dump", "exit 2") if step == "dump" else node.put("no-install", "")
    with pytest.raises(HostError, match=r"Slurm stays at 24\.11\.5"):
        node.upgrade()
    assert node.calls().endswith("systemctl start slurmdbd\nsystemctl start slurmctld\n")
    assert len(list(node.root.glob("backups/*/database.sql*"))) == (step == "install")
    node.tool("mariadb-dump", DUMP)
    (node.root / "no-install").unlink(missing_ok=True)
    node.upgrade()
    assert len(os.listdir(node.root / "backups")) == 2  # the cluster has moved on since the first


def test_a_backup_needs_room_and_a_database_that_lets_it_in(node):
    upgrade_backup.check_room(node.machine, "/backups", "/state", True)
    with pytest.raises(InputError, match="outside StateSaveLocation"):
        upgrade_backup.check_room(node.machine, "/state/backups", "/state", False)
    node.tool("mariadb", f"echo {1 << 60}")
    with pytest.raises(InputError, match="Make room"):
        upgrade_backup.check_room(node.machine, "/backups", "/state", True)
    node.tool("mariadb", "echo Access denied >&2; exit 1")
    with pytest.raises(HostError, match="Access denied"):
        upgrade_backup.check_room(node.machine, "/backups", "/state", True)


def test_the_login_is_read_as_slurmdbd_reads_it(node):
    node.put("etc/slurm/slurmdbd.conf", "SlurmUser=slurm # who\nstoragehost = db\nStoragePort=3307\nInclude more.conf")
    node.put("etc/slurm/more.conf", 'StoragePass=a=b\\#c"d\nStorageParameters=SSL_CA=/ca.pem')
    written = upgrade_backup.client_file(upgrade_backup.database_settings(node.machine))
    assert written.split() == [
        "[client]",
        'user="slurm"',
        'host="db"',
        'port="3307"',
        'password="a=b#c\\"d"',
        'ssl-ca="/ca.pem"',
    ]


def test_dnf_leaves_slurm_out_and_a_new_libc_asks_for_a_reboot(node):
    update = Update(node.manager, False)
    found = update.survey(packages=True)
    assert (found.updates, found.reboot) == (
        ["a-long-name none -> 1:2-3.el9", "glibc 2.34-100.el9 -> 2.34-125.el9"],
        [],
    )
    update.apply(packages=True)
    assert "--exclude=slurm --exclude=slurm-slurmctld upgrade\n" in node.calls()
    assert update.survey(packages=False).reboot == ["the old glibc is still in memory"]


@pytest.mark.parametrize("shared", [False, True])
def test_the_state_is_packed_as_its_owner_where_root_may_be_squashed(node, tmp_path, monkeypatch, shared):
    became = []
    monkeypatch.setattr(state_folder, "is_shared", lambda machine, path: shared)
    monkeypatch.setattr(state_folder, "as_owner_of", lambda folder: contextlib.nullcontext(became.append(folder)))
    node.machine.path("/state/job_state").write_text("jobs")
    upgrade_backup.pack(node.machine, "/state", tmp_path / "state.tar")
    with tarfile.open(tmp_path / "state.tar") as packed:
        assert packed.extractfile("./job_state").read() == b"jobs"
    assert became == [node.machine.path("/state")] * shared

"""Put a backup onto a controller, in steps that can each be repeated. A queue or a database that is there stays."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import stat
import subprocess
import time
from pathlib import Path

from gpuready.common import files, remote, serde, slurm_text
from gpuready.common.errors import HostError, InputError
from gpuready.node.backup import archive, saved_partitions, state_folder
from gpuready.node.backup.archive import Manifest
from gpuready.node.backup.state_folder import QUEUE
from gpuready.node.effects import output_or_fail
from gpuready.node.managed import MANAGED
from gpuready.probe import system
from gpuready.probe.machine import Machine

SECONDS = 24 * 3600  # a large database's load
FOLDER = "/var/lib/gpuready/restore"
UNFINISHED = f"{FOLDER}/unfinished"  # there from the first change to the last
PARTITIONS = f"{FOLDER}/partitions.json"  # those that the backup's slurm.conf lacks, for the plan to keep
_UNPACKED = f"{FOLDER}/unpacked"
_LOADING, _LOADED = f"{FOLDER}/database-loading", f"{FOLDER}/database-loaded"
_SLURM_CONF = "etc/slurm/slurm.conf"
# The roles write their other files anew, along with what those need. The new config is held against these two.
_OURS_TO_PUT_BACK = (_SLURM_CONF, "etc/slurm/gres.conf")
_IDS_SKIPPED = 100_000  # and one for each second of the backup's age


@remote.entry_point
def working_jobs() -> dict[str, str]:
    return jobs_at_work(Machine())


def jobs_at_work(machine: Machine) -> dict[str, str]:
    """Return job id -> its partition, or nothing where its processes do not say.

    Without a controller, the slurmstepd of a job that has finished stays for ever, with nothing under it.
    """
    found: dict[str, str] = {}
    for pid, program in system.process_names(machine).items():
        status = machine.optional(f"/proc/{pid}/status") or ""
        parent = re.search(r"(?m)^PPid:\s+(\d+)", status)
        if not parent or re.search(r"(?m)^State:\s+Z", status):
            continue
        step = re.match(r"slurmstepd: \[(\d+)\.(\w+)", machine.optional(f"/proc/{parent[1]}/cmdline") or "")
        if step and (step[2], program) != ("extern", "sleep"):
            found[step[1]] = found.get(step[1]) or _partition_of(machine, pid)
    return found


def _partition_of(machine: Machine, pid: str) -> str:
    try:
        environment = machine.path(f"/proc/{pid}/environ").read_bytes()
    except OSError:  # it has just ended
        return ""
    found = re.search(rb"(?:^|\0)SLURM_JOB_PARTITION=([^\0]+)", environment)
    return found[1].decode(errors="replace") if found else ""


@remote.entry_point
def doubt_health_drain(memories: list[str]) -> None:
    """The health check would take a backup from before its drain for an admin's resume, and pardon the fault.

    It does not run meanwhile, since slurmctld is what starts it.
    """
    for path in map(Path, memories):
        with contextlib.suppress(FileNotFoundError, ValueError):  # then it knows of no drain
            memory = json.loads(path.read_bytes())
            if memory.get("drain"):
                memory["drain"]["landed"] = False
                files.replace(path, json.dumps(memory, indent=1).encode(), mode=0o644)


@remote.entry_point
def any_exists(folders: list[str]) -> bool:
    return any(map(os.path.isdir, folders))


@remote.entry_point
def begin(upload: str) -> None:
    os.umask(0o022)  # a site's may hide new folders from SlurmUser
    put_back_files(Machine(), Path(upload))


@remote.entry_point
def restore_state(refusal: str, partitions: list[str]) -> str:
    os.umask(0o022)
    return put_back_state(Machine(), refusal, partitions)


@remote.entry_point
def restore_database() -> str:
    return load_database(Machine(tool_seconds=300))


@remote.entry_point
def finish() -> bool:
    """Say whether the backup has a database that no step has dealt with."""
    machine = Machine()
    if machine.run("systemctl", "is-active", "--quiet", "slurmctld").status:
        raise HostError("slurmctld does not run, so the restore is not finished. Run the playbook again.")
    left = archive.DATABASE in _manifest(machine).digests and not machine.path(_LOADED).exists()
    machine.path(UNFINISHED).unlink()
    shutil.rmtree(machine.path(FOLDER))
    return left


def put_back_files(machine: Machine, backup: Path) -> None:
    """On a controller that gpuready has set up, only the missing files are written."""
    machine.path(FOLDER).parent.mkdir(parents=True, exist_ok=True)
    machine.path(FOLDER).mkdir(0o700, exist_ok=True)
    shutil.rmtree(machine.path(_UNPACKED), ignore_errors=True)
    manifest = archive.unpack(backup, machine.path(_UNPACKED))
    machine.path(UNFINISHED).touch()
    top = machine.path(_UNPACKED) / archive.FILES
    _note_partitions(machine, manifest)
    is_bare = MANAGED not in (machine.optional(_SLURM_CONF) or "")
    # slurm.conf comes last, as it tells a run after an interrupted one that the host is no longer bare.
    for source in sorted(top.rglob("*"), key=lambda path: (path == top / _SLURM_CONF, path)):
        name = source.relative_to(top).as_posix()
        target, like = machine.path(name), source.stat()
        if source.is_dir():
            if not target.exists():
                target.mkdir()
                os.chown(target, like.st_uid, like.st_gid)
                target.chmod(stat.S_IMODE(like.st_mode))
        elif (is_bare or not target.exists()) and (name in _OURS_TO_PUT_BACK or not _is_ours(source)):
            # munge's UID may be another here. The slurm role gives it the key.
            owner = (os.geteuid(), os.getegid()) if f"/{name}" == archive.MUNGE_KEY else (like.st_uid, like.st_gid)
            files.replace(target, source.read_bytes(), mode=stat.S_IMODE(like.st_mode), owner=owner)


def _note_partitions(machine: Machine, manifest: Manifest) -> None:
    """slurmctld ends the jobs of a partition that slurm.conf lacks, as it does one that was made with scontrol."""
    lines = slurm_text.conf_lines(machine.optional(f"{_UNPACKED}/{archive.FILES}/{_SLURM_CONF}") or "")
    written = {line.get("partitionname") for line in lines}
    unwritten = {name: fields for name, fields in manifest.partitions.items() if name not in written}
    machine.path(PARTITIONS).write_text(json.dumps(unwritten))


def _is_ours(path: Path) -> bool:
    """A site's file may have a line of ours further down."""
    return any(MANAGED.encode() in line for line in path.read_bytes().split(b"\n", 2)[:2])


def put_back_state(machine: Machine, refusal: str, partitions: list[str]) -> str:
    """Return what was done. `refusal` says why the backup's queue must not be used, if one is needed.

    `partitions` are those that slurmctld will start with.
    """
    manifest, top = _manifest(machine), machine.path(_UNPACKED) / archive.STATE
    where, folder = manifest.state_dir, machine.path(manifest.state_dir)
    if manifest.state_is_shared and not state_folder.is_shared(machine, where):
        raise InputError(f"{where} was on shared storage, and may have a newer queue. Mount it, and run again.")
    if folder.exists():
        with state_folder.as_owner_of(folder):
            present = state_folder.saved_header(folder)
        if present and present.last_job_id < manifest.last_job_id:
            raise InputError(
                f"{where} has a queue with fewer jobs than the backup's. Move its files away, and run again."
            )
        if present:
            _require_its_partitions(folder, partitions)
            return f"The queue in {where} is no older than the backup's, and stays."
    if refusal:
        raise InputError(refusal)
    if not folder.exists() or folder.stat().st_uid != top.stat().st_uid:
        folder.mkdir(parents=True, exist_ok=True)
        os.chown(folder, top.stat().st_uid, top.stat().st_gid)
    last_id = _last_id_after_a_restore(manifest)
    for source in sorted(top.rglob("*"), key=lambda path: (path == top / QUEUE, path)):  # the queue last
        content = None if source.is_dir() else source.read_bytes()
        if content is not None and source == top / QUEUE:
            content = state_folder.with_last_job_id(content, last_id)
        target, mode = folder / source.relative_to(top), stat.S_IMODE(source.stat().st_mode)
        with state_folder.as_owner_of(folder):
            if content is None:
                target.mkdir(mode, exist_ok=True)
            else:
                files.replace(target, content, mode=mode)
    return f"The queue is back in {where}. Job ids go on from {last_id}."


def _require_its_partitions(folder: Path, partitions: list[str]) -> None:
    """A queue that has outlived the loss may have jobs in a partition that was made with scontrol since the backup."""
    with state_folder.as_owner_of(folder):
        lacking = [name for name in saved_partitions.with_jobs(folder) if name not in partitions]
    if lacking:
        raise InputError(
            f"The queue has jobs in {', '.join(lacking)}, which neither the backup nor the inventory has. slurmctld "
            "would end them, so it is not started. Add each such partition to slurm_partitions, and run again."
        )


def _last_id_after_a_restore(manifest: Manifest) -> int:
    """No record is left of the ids that were given out since the backup, or since an earlier restore of it."""
    skipped = _IDS_SKIPPED + max(0, int(time.time()) - manifest.taken_at)
    # slurmctld would ignore a number above MaxJobId, and start again at the first.
    return manifest.last_job_id + min(skipped, max(0, manifest.max_job_id - manifest.last_job_id) // 2)


def load_database(machine: Machine) -> str:
    """Return what was done. The controller's own MariaDB runs, and lets root in."""
    dump = machine.path(_UNPACKED) / archive.DATABASE
    if not dump.exists():
        return "The backup has no accounting database."
    name = _database_in(dump)
    client = ["mariadb", "--host=localhost", "--batch", "--skip-column-names"]
    tables = machine.run(*client, stdin="SELECT DISTINCT table_schema FROM information_schema.tables;")
    is_there = name in output_or_fail(tables, "MariaDB refuses root's request").split()
    if is_there and not machine.path(_LOADING).exists():
        made = machine.run(*client, stdin=f"SELECT MIN(creation_time) FROM `{name}`.cluster_table;").stdout.strip()
        if not made.isdigit() or int(made) > _manifest(machine).taken_at:
            raise InputError(
                f"MariaDB has a database {name} that was made after the backup, and lacks its history. Stop slurmdbd, "
                f"drop the database with `mariadb-admin drop {name}`, and run again."
            )
        machine.path(_LOADED).touch()
        return f"MariaDB has the database {name} already, and it stays."
    machine.path(_LOADING).touch()  # the dump drops each table first, so half a load can be repeated
    with open(dump, "rb") as file:
        environment = {**os.environ, "PATH": machine.search_path}
        done = subprocess.run(client, stdin=file, capture_output=True, env=environment, check=False)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise HostError(f"MariaDB cannot load the backup's database: {said[:300]}")
    machine.path(_LOADING).replace(machine.path(_LOADED))
    return f"The database {name} is back."


def _database_in(dump: Path) -> str:
    with open(dump, "rb") as file:
        for line in file:
            if found := re.match(rb"USE `(.+)`;", line):
                return found[1].decode()
    raise HostError("The backup's dump names no database.")


def _manifest(machine: Machine) -> Manifest:
    path = f"{_UNPACKED}/{archive.MANIFEST}"
    return serde.load(Manifest, json.loads(machine.read(path)), path)

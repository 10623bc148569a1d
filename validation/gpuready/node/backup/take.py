"""Back up the controller while its daemons run on."""

from __future__ import annotations

import contextlib
import io
import json
import os
import re
import shutil
import sys
import tarfile
import time
from dataclasses import dataclass
from pathlib import Path

from gpuready.common import files, remote, serde, slurm_text
from gpuready.common.errors import GpureadyError, HostError
from gpuready.common.snapshot.backups import CONFIG, STATUS
from gpuready.node.backup import archive, state_folder
from gpuready.node.backup.archive import Manifest, Writer
from gpuready.node.backup.state_folder import QUEUE
from gpuready.node.effects import write_public
from gpuready.node.slurm import accounting_daemon, upgrade_backup
from gpuready.node.users import accounts
from gpuready.probe.machine import Machine
from gpuready.probe.slurm import controller

SECONDS = 6 * 3600  # a large database's dump
# Of our own files, those that no run can work out again.
_ALWAYS = (
    archive.MUNGE_KEY,
    "/etc/slurm",
    "/var/lib/gpuready/hardware.json",
    "/var/lib/gpuready/image-pins.json",
    "/var/lib/gpuready/power",
    accounts.LEDGER,
    "/var/lib/gpuready/health-history.log",
)
_NAMED_IN_THE_CONFIG = re.compile(r"(?im)(?:^\s*include\s+|\b(?:jwt_key|jwks)=)(/[^\s,]+)")
_NOT_STATE = re.compile(r"heartbeat.*|core(\.\d+)?|.*\.(old|log)")
_SAVE_SECONDS = 7  # slurmctld saves within 5 s of most changes
_TRIES = 50


@dataclass
class BackupConfig:
    folder: str
    keep: int
    interval_hours: int


@dataclass
class _ListedJob:
    id: str  # as the nodes know it
    name: str  # as scontrol takes it, such as 12_3
    requeue: str
    submitted_at: int
    started_at: int
    nodes: list[str]  # none unless it runs


def main() -> int:
    machine = Machine(tool_seconds=SECONDS)
    try:
        print(take(machine, serde.load(BackupConfig, json.loads(machine.read(CONFIG)), CONFIG)))
    except (GpureadyError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0


@remote.entry_point
def take_now(config: BackupConfig) -> str:
    return str(take(Machine(tool_seconds=SECONDS), config))


@remote.entry_point
def hand_over(path: str, folder: str) -> None:
    """Copy a backup into the private folder of the user who fetches it."""
    owner = os.stat(folder)
    descriptor = os.open(f"{folder}/file", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with open(descriptor, "wb") as copy, open(path, "rb") as source:
        shutil.copyfileobj(source, copy)
        os.fchown(descriptor, owner.st_uid, owner.st_gid)


def take(machine: Machine, config: BackupConfig) -> Path:
    """Old backups go only once the new one is whole. Either way, the outcome is noted for the check."""
    try:
        folder = machine.path(config.folder)
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with files.locked(folder / ".lock"):
            path, manifest = _write_into(machine, config.folder)
            others = [other for other in reversed(archive.listed_in(folder, manifest.cluster)) if other != path]
            for old in others[config.keep - 1 :]:
                old.unlink()
    except (GpureadyError, OSError) as error:
        with contextlib.suppress(OSError, ValueError):  # the disk may be full
            _note(machine, {**json.loads(machine.optional(STATUS) or "{}"), "error": str(error)})
        raise
    _note(machine, {"taken_at": manifest.taken_at})
    return path


def _note(machine: Machine, status: dict[str, object]) -> None:
    write_public(machine.path(STATUS), json.dumps(status) + "\n")


def _write_into(machine: Machine, folder: str) -> tuple[Path, Manifest]:
    options, has_database = _live_options(machine), _has_database(machine)
    work = machine.path(folder) / ".unfinished"
    shutil.rmtree(work, ignore_errors=True)
    upgrade_backup.check_room(machine, folder, options["statesavelocation"], has_database, "backup_controller_dir")
    work.mkdir(0o700)
    try:
        draft = work / "draft"
        draft.touch(0o600)
        with tarfile.open(draft, "w:gz", compresslevel=4) as tar:
            writer = Writer(tar)
            if has_database:  # first, as it takes longest, and the queue should be as new as can be
                upgrade_backup.dump_database(machine, work)
                _add_tree(writer, work / archive.DATABASE, archive.DATABASE)
            for name in _kept_paths(machine):
                _add_tree(writer, machine.path(name), archive.FILES + name)
            manifest = _add_state(machine, writer, options)
            writer.finish(manifest)
        with open(draft, "rb") as file:
            os.fsync(file.fileno())
        archive.verify(draft)
        return draft.replace(work.with_name(archive.file_name(manifest.cluster, manifest.taken_at))), manifest
    finally:
        shutil.rmtree(work, ignore_errors=True)


def _live_options(machine: Machine) -> dict[str, str]:
    shown = machine.run("scontrol", "show", "config", at_most=300)
    options = slurm_text.shown_config(shown.stdout)
    if "statesavelocation" not in options:
        raise HostError(f"slurmctld does not answer, and only it knows which jobs run: {shown.complaint()}")
    return options


def _has_database(machine: Machine) -> bool:
    """One on another server is that server's to back up, unless this host has the client for it."""
    if machine.run("systemctl", "is-enabled", "slurmdbd").status or not machine.path(accounting_daemon.CONF).exists():
        return False
    server = upgrade_backup.database_settings(machine).get("storagehost", "localhost")
    return server in ("localhost", "127.0.0.1") or any(map(machine.which, ("mariadb-dump", "mysqldump")))


def _kept_paths(machine: Machine) -> list[str]:
    configs = [machine.optional(f"/etc/slurm/{name}") or "" for name in machine.names("/etc/slurm")]
    uncommented = re.sub(r"#.*", "", "\n".join(configs))
    named = {os.path.normpath(path) for path in _NAMED_IN_THE_CONFIG.findall(uncommented)}
    elsewhere = [path for path in sorted(named) if not path.startswith("/etc/slurm/")]
    # What is on shared storage outlives this host, and root may be unable to read it.
    return [*_ALWAYS, *(path for path in elsewhere if not state_folder.is_shared(machine, path))]


def _add_tree(writer: Writer, path: Path, name: str) -> None:
    """A link is kept as what it leads to. A file may go while this runs, as a finished job's script does."""
    with contextlib.suppress(FileNotFoundError):
        if path.is_dir():
            writer.add_folder(name, path.stat())
            for inner in sorted(path.iterdir()):
                if not (inner.is_symlink() and path.resolve().is_relative_to(inner.resolve())):  # a loop
                    _add_tree(writer, inner, f"{name}/{inner.name}")
        elif path.is_file():
            with open(path, "rb") as file:
                status = os.fstat(file.fileno())
                # A small file may be written in place, and must not change between its checksum and its copy.
                writer.add(name, file if name == archive.DATABASE else io.BytesIO(file.read()), status)


def _add_state(machine: Machine, writer: Writer, options: dict[str, str]) -> Manifest:
    """The queue comes before the scripts: slurmctld writes a job's script before it saves the job."""
    state_dir = options["statesavelocation"]
    folder = machine.path(state_dir)
    _wait_until_saved(machine, folder)
    with state_folder.as_owner_of(folder):
        saved = _read_at_one_moment(folder)
    header, jobs = state_folder.header_of(saved[QUEUE][0]), _jobs(machine)
    partitions = machine.run("scontrol", "--all", "--oneliner", "show", "partitions", at_most=300).checked()
    work_dirs = machine.run("squeue", "--all", "--noheader", "--format=%Z", at_most=300).checked()
    with state_folder.as_owner_of(folder):
        writer.add_folder(archive.STATE, folder.stat())
        for name, (content, status) in saved.items():
            writer.add(f"{archive.STATE}/{name}", io.BytesIO(content), status)
        for scripts in sorted(folder.glob("hash.*")):
            _add_tree(writer, scripts, f"{archive.STATE}/{scripts.name}")
    return Manifest(
        cluster=options["clustername"],
        slurm_version=options["slurm_version"],
        taken_at=int(time.time()),
        state_dir=state_dir,
        state_is_shared=state_folder.is_shared(machine, state_dir),
        last_job_id=max(header.last_job_id, int(options["firstjobid"]) - 1),  # it saves 0 until the first job
        max_job_id=int(options["maxjobid"]),
        running={job.id: job.nodes for job in jobs if job.nodes and job.started_at < header.written_at},
        partitions=controller.records(partitions, "partitionname"),
        work_dirs=sorted(set(work_dirs.splitlines())),
    )


def _read_at_one_moment(folder: Path) -> dict[str, tuple[bytes, os.stat_result]]:
    """slurmctld replaces each file whole. If it has replaced none meanwhile, they are what a power cut would leave."""
    for _ in range(_TRIES):
        with contextlib.suppress(FileNotFoundError):
            versions = _versions(folder)
            saved = {name: ((folder / name).read_bytes(), (folder / name).stat()) for name in versions}
            if QUEUE in saved and versions == _versions(folder) and not any(n.endswith(".new") for n in versions):
                return saved
        time.sleep(0.2)
    raise HostError(f"{folder} has no {QUEUE}, or its files never stop changing.")


def _versions(folder: Path) -> dict[str, tuple[int, int, int]]:
    paths = [path for path in sorted(folder.iterdir()) if path.is_file() and not _NOT_STATE.fullmatch(path.name)]
    found = {path.name: path.stat() for path in paths}
    return {name: (status.st_ino, status.st_mtime_ns, status.st_size) for name, status in found.items()}


def _wait_until_saved(machine: Machine, folder: Path) -> None:
    """Have the saved queue include the jobs that were submitted or started just now."""
    jobs = _jobs(machine)
    with state_folder.as_owner_of(folder):
        has_saved = state_folder.saved_header(folder) is not None
    if not jobs and not has_saved:  # a new cluster's slurmctld first saves after five minutes, or at a reconfigure
        machine.run("scontrol", "reconfigure", at_most=300)
    _wait_for_a_save(folder, max((job.submitted_at for job in jobs), default=0))
    newest = max((job for job in jobs if job.nodes), key=lambda job: job.started_at, default=None)
    if newest and not _wait_for_a_save(folder, newest.started_at):
        # A start by the backfill scheduler is saved only within five minutes. An update that changes nothing saves it.
        machine.run("scontrol", "update", f"JobId={newest.name}", f"Requeue={newest.requeue}", at_most=300)
        _wait_for_a_save(folder, newest.started_at)


def _wait_for_a_save(folder: Path, after: int) -> bool:
    deadline = time.monotonic() + _SAVE_SECONDS
    while True:
        with state_folder.as_owner_of(folder):
            header = state_folder.saved_header(folder)
        if header and header.written_at > after:
            return True
        if time.monotonic() > deadline:
            return False
        time.sleep(0.25)


def _jobs(machine: Machine) -> list[_ListedJob]:
    for name in [name for name in os.environ if name.startswith("SQUEUE_")]:
        del os.environ[name]
    machine.environment["SLURM_TIME_FORMAT"] = "%s"
    fields = "JobID:|,JobArrayID:|,Requeue:|,SubmitTime:|,StartTime:|,StateCompact:|,NodeList:"
    jobs = []
    for line in machine.run("squeue", "--all", "--noheader", f"--Format={fields}", at_most=300).checked().splitlines():
        number, name, requeue, submitted, started, state, nodes = (word.strip() for word in line.split("|"))
        runs = state not in ("PD", "CG") and started.isdigit()
        on_nodes = slurm_text.expand(nodes) if runs else []
        jobs.append(_ListedJob(number, name, requeue, int(submitted), int(started) if runs else 0, on_nodes))
    return jobs

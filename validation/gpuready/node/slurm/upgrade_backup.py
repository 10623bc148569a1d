"""Back up the controller's state, Slurm's config and the accounting database, for root's eyes only."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gpuready.common.errors import HostError, InputError
from gpuready.node.backup import state_folder
from gpuready.node.effects import output_or_fail
from gpuready.node.slurm.accounting_daemon import CONF, read_conf
from gpuready.probe.machine import Machine

_CLIENT_OPTIONS = {"storagehost": "host", "storageport": "port", "storageuser": "user", "storagepass": "password"}
_SIZE = (
    "SELECT COALESCE(SUM(data_length + index_length), 0) FROM information_schema.tables WHERE table_schema = DATABASE()"
)


def database_settings(machine: Machine, path: str = CONF) -> dict[str, str]:
    text, settings = machine.read(path), {}
    for included in re.findall(r"(?im)^\s*include\s+(\S+)", text):
        settings.update(database_settings(machine, os.path.join(os.path.dirname(path), included)))
    return {**settings, **read_conf(text)}


def client_file(settings: dict[str, str]) -> str:
    options = {"user": settings.get("slurmuser", "root")}
    options.update({name: settings[key] for key, name in _CLIENT_OPTIONS.items() if settings.get(key)})
    for name, value in re.findall(r"(?i)\b(ssl_\w+)=([^,]+)", settings.get("storageparameters", "")):
        options[name.lower().replace("_", "-")] = value
    if options.get("host", "localhost") == "localhost":  # slurmdbd then takes the socket, and a port would force TCP
        options.pop("port", None)
    quoted = {name: re.sub(r'(["\\])', r"\\\1", value) for name, value in options.items()}
    return "[client]\n" + "".join(f'{name}="{value}"\n' for name, value in quoted.items())


@contextlib.contextmanager
def _client(machine: Machine, *programs: str) -> Iterator[tuple[list[str], str]]:
    """Yield a command that is logged in, with the password in a file of mode 0600, and the database's name."""
    if not (program := next(filter(machine.which, programs), None)):
        raise InputError(f"The database's backup needs {' or '.join(programs)}. Install MariaDB's or MySQL's client.")
    settings = database_settings(machine)
    with tempfile.NamedTemporaryFile("w", dir=machine.path("/run")) as file:
        file.write(client_file(settings))
        file.flush()
        yield [program, f"--defaults-file={file.name}"], settings.get("storageloc") or "slurm_acct_db"


def check_room(machine: Machine, folder: str, state: str, database: bool, variable: str = "update_backup_dir") -> None:
    """This also proves that the database lets us in. `variable` is the one that names the folder."""
    listing = machine.run("du", "--summarize", "--bytes", "--dereference-args", str(machine.path(state)))
    if not listing.stdout:  # its status says only that a job's file came and went
        raise HostError(f"Cannot read StateSaveLocation: {listing.complaint()}")
    needed = int(listing.stdout.split()[0])
    if database:
        with _client(machine, "mariadb-dump", "mysqldump"), _client(machine, "mariadb", "mysql") as (command, name):
            asked = machine.run(*command, "--batch", "--skip-column-names", f"--database={name}", f"--execute={_SIZE}")
        needed += int(output_or_fail(asked, f"The database does not take the account in {CONF}").split()[-1])
    place = machine.path(folder)
    if place.resolve().is_relative_to(machine.path(state).resolve()):
        raise InputError(f"{variable} must lie outside StateSaveLocation, {state}.")
    free = shutil.disk_usage(next(path for path in (place, *place.parents) if path.exists())).free
    # Twice, since the database is often on the same disk, and its conversion copies the tables.
    if free < 2 * needed:
        raise InputError(
            f"The backup needs {2 * needed >> 20} MiB in {folder}, which has {free >> 20}. "
            f"Make room, or set {variable}."
        )


@contextlib.contextmanager
def _new(target: Path) -> Iterator[str]:
    """A file has its name only once it is whole and on the disk."""
    staged = target.with_name(f"{target.name}.partial")
    staged.touch(0o600, exist_ok=False)
    try:
        yield str(staged)
        with open(staged, "rb") as file:
            os.fsync(file.fileno())
        os.rename(staged, target)
    finally:
        staged.unlink(missing_ok=True)


def dump_database(machine: Machine, folder: Path) -> None:
    with _client(machine, "mariadb-dump", "mysqldump") as (command, name), _new(folder / "database.sql") as path:
        options = ("--single-transaction", "--no-tablespaces", f"--result-file={path}", "--databases", "--", name)
        output_or_fail(machine.run(*command, *options), "Cannot back up the database")


def pack(machine: Machine, path: str, target: Path) -> None:
    folder = machine.path(path)
    reader = state_folder.as_owner_of(folder) if state_folder.is_shared(machine, path) else contextlib.nullcontext()
    try:
        with _new(target) as staged, tarfile.open(staged, "w") as archive, reader:
            archive.add(folder.resolve(), ".")
    except OSError as error:
        raise HostError(f"Cannot back up {path}: {error}") from None

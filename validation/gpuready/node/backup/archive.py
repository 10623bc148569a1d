"""A backup's file: a gzipped tar whose last member lists the others with their checksums."""

from __future__ import annotations

import gzip
import hashlib
import io
import json
import os
import re
import stat
import tarfile
import time
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, Optional

from gpuready.common import serde
from gpuready.common.errors import InputError

MANIFEST, DATABASE, FILES, STATE = "manifest.json", "database.sql", "files", "state"
MUNGE_KEY = "/etc/munge/munge.key"
_CHUNK = 1 << 20


@dataclass
class Manifest:
    cluster: str
    slurm_version: str
    taken_at: int
    state_dir: str
    state_is_shared: bool  # and so may outlive the controller
    last_job_id: int
    max_job_id: int
    running: dict[str, list[str]]  # job id -> its nodes, of the jobs that the saved queue has as running
    partitions: dict[str, dict[str, str]] = field(default_factory=dict)  # as scontrol showed them
    work_dirs: list[str] = field(default_factory=list)  # of the jobs in the queue
    digests: dict[str, str] = field(default_factory=dict)  # member -> SHA-256
    schema: int = 1

    @property
    def key_digest(self) -> Optional[str]:
        return self.digests.get(FILES + MUNGE_KEY)


def file_name(cluster: str, taken_at: int) -> str:
    return f"{cluster}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(taken_at))}.tar.gz"


def listed_in(folder: Path, cluster: str | None = None) -> list[Path]:
    """Return the backups of this cluster, or of any, the oldest first."""
    pattern = re.compile(rf"{re.escape(cluster) if cluster else '.+'}-\d{{8}}T\d{{6}}Z\.tar\.gz")
    found = [path for path in folder.glob("*.tar.gz") if pattern.fullmatch(path.name)]
    return sorted(found, key=lambda path: path.name.rpartition("-")[2])


class Writer:
    def __init__(self, tar: tarfile.TarFile) -> None:
        self._tar = tar
        self._digests: dict[str, str] = {}

    def add(self, name: str, content: IO[bytes], like: os.stat_result) -> None:
        """`like` gives the owner and the mode."""
        self._digests[name] = _sha256(content)
        member = _member(name, like)
        member.size = content.tell()
        content.seek(0)
        self._tar.addfile(member, content)

    def add_folder(self, name: str, like: os.stat_result) -> None:
        member = _member(name, like)
        member.type = tarfile.DIRTYPE
        self._tar.addfile(member)

    def finish(self, manifest: Manifest) -> None:
        text = json.dumps({**asdict(manifest), "digests": self._digests}, indent=1).encode()
        member = tarfile.TarInfo(MANIFEST)
        member.size, member.mode, member.mtime = len(text), 0o600, manifest.taken_at
        self._tar.addfile(member, io.BytesIO(text))


def _member(name: str, like: os.stat_result) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.mode, member.mtime = stat.S_IMODE(like.st_mode), int(like.st_mtime)
    member.uid, member.gid = like.st_uid, like.st_gid
    return member


def _sha256(content: IO[bytes]) -> str:
    digest = hashlib.sha256()
    while chunk := content.read(_CHUNK):
        digest.update(chunk)
    return digest.hexdigest()


def verify(path: Path) -> Manifest:
    """Read every byte, and refuse a file that is not the whole backup that its manifest describes."""
    try:
        digests, data = _read_through(path)
    except (OSError, EOFError, ValueError, tarfile.TarError, zlib.error) as error:
        raise InputError(f"{path} is not a whole backup: {error}.") from None
    serde.check_schema(data, Manifest.schema, str(path))
    manifest = serde.load(Manifest, data, str(path))
    if odd := sorted({name for name, _ in digests.items() ^ manifest.digests.items()}):
        raise InputError(f"{path} is not a whole backup: {odd[0]} is missing, changed or added.")
    return manifest


def _read_through(path: Path) -> tuple[dict[str, str], object]:
    digests, data = {}, None
    with gzip.open(path) as plain, tarfile.open(fileobj=plain, mode="r|") as tar:
        for member in tar:
            if not (member.isfile() or member.isdir()) or {"", ".."} & set(member.name.split("/")):
                raise ValueError(f"gpuready writes no member such as {member.name!r}")
            if content := tar.extractfile(member):
                if member.name == MANIFEST:
                    data = json.loads(content.read())
                else:
                    digests[member.name] = _sha256(content)
        while plain.read(_CHUNK):  # gzip's own checksum, which also covers owners and modes, is at the very end
            pass
    if data is None:
        raise ValueError(f"it has no {MANIFEST}")
    return digests, data


def unpack(path: Path, folder: Path) -> Manifest:
    manifest = verify(path)
    with tarfile.open(path, "r|gz") as tar:
        tar.extraction_filter = lambda member, _: member  # `verify` has judged them, and the owners must stay
        tar.extractall(folder, numeric_owner=True)
    return manifest

"""Whether jobs and Slurm can use the directories that they need."""

from __future__ import annotations

import re
import stat
from collections.abc import Iterator

from gpuready.checks.model import FAIL, PASS, UNTIL_MENDED, WARN, Finding, Node, Threshold, check
from gpuready.checks.node import mounts
from gpuready.checks.shared import places
from gpuready.checks.shared.cluster import is_among
from gpuready.checks.shared.places import NEEDS, named, severity
from gpuready.common.snapshot.hosts import Hosts
from gpuready.common.snapshot.storage import Look, Place, Use, is_open_to_all

FREE = Threshold("disk_free_mib", 512, "A disk that jobs or Slurm write to gets a warning with less than this left.")
SHARED_MEMORY = Threshold("shm_free_mib", 256, "Where jobs run, /dev/shm gets a warning with less than this left.")
_LEAST_INODES, _FEW_INODES = 16, 1000
_OPEN_TO_ALL = (Use.TMP, Use.VAR_TMP, Use.SHARED_MEMORY)
_FILLED_BY_JOBS = (*_OPEN_TO_ALL, Use.HOMES, Use.SCRATCH, Use.TMPFS)
_EVERY_JOB_NEEDS = (Use.SPOOL, Use.TMP, Use.SHARED_MEMORY, Use.TMPFS, Use.SCRATCH, Use.ROOT)
_OF_A_JOB = re.compile(r"/(\d+)/\.\1(/|$)")  # job_container/tmpfs binds folders from BasePath/ID/.ID
_RUN_FROM = {
    Use.SOFTWARE: (FAIL, "none of its programs can start"),
    Use.HOMES: (WARN, "users cannot run their own programs and environments"),
    Use.TMP: (WARN, "torch.compile and Triton cannot load what they build there"),
}


@check(
    "node.disks",
    fix="Free space there. `du -xh -d2 PATH` shows what takes it, and `lsof +L1` shows deleted files that still do.",
    thresholds=(FREE, SHARED_MEMORY),
)
def disks(node: Node) -> Iterator[Finding]:
    """Slurm goes on sending jobs to a node whose /tmp is full or whose disk has become read-only, and each one dies."""
    if missing := places.without_evidence(node):
        yield missing
        return
    found: list[tuple[object, Finding]] = []
    seen = []
    for place in places.of(node):
        if mounts.fault(node, place):
            continue
        look = place.look or Look()
        if look.mode is not None:
            seen.append(place.path)
        if "ro" in place.mount.options:
            of_the_disk = [None if look.error == "ENOENT" else _read_only(node, place)]
        else:
            of_the_disk = [_space(node, place, look) or _inodes(node, place, look)]
        of_the_disk.append(_noexec(node, place))
        found += [((place.mount.path, kind), finding) for kind, finding in enumerate(of_the_disk) if finding]
        if finding := _missing(node, place, look) or _mode(node, place, look):
            found.append((place.path, finding))
    yield from places.one_for_each_cause(found) or [Finding(PASS, "the directories can be used", evidence=seen)]


def _certain(node: Node, place: Place, finding: Finding, jobs_can_cause: bool) -> Finding:
    """Mark what the health check may drain for: a local disk, and not while a running job may be what fills it."""
    slurm = node.seen.slurm
    busy = bool(slurm and (slurm.running_steps or slurm.running_jobs))
    open_to_jobs = any(p.use in _FILLED_BY_JOBS and p.mount == place.mount for p in places.of(node))
    local = not place.mount.network and place.use in _EVERY_JOB_NEEDS
    if finding.status == FAIL and local and not (jobs_can_cause and busy and open_to_jobs):
        finding.drain = UNTIL_MENDED
    return finding


def _read_only(node: Node, place: Place) -> Finding | None:
    mount, entry = place.mount, place.fstab if place.fstab and place.fstab.path == place.mount.path else None
    said = [p.declared.writable for p in places.of(node) if p.declared and p.real_path == mount.path]
    meant = False in said or bool(entry and "ro" in entry.options)
    if place.use == Use.HOMES and (mount.path == "/" or mount.type == "autofs"):
        return None  # an image's empty /home, or only the way to the homes
    if place.use in (Use.RUN, Use.LOGS, Use.VAR_TMP) and (node.in_pod or not is_among(node, Hosts.IN_SLURM)):
        return None
    should_be_writable = not meant and (mount.frozen or bool(entry) or True in said) and place.use != Use.SOFTWARE
    is_image = mount.type.partition(".")[0] in ("squashfs", "erofs", "iso9660", "overlay", "fuse")
    if not NEEDS[place.use].written and (is_image or not should_be_writable):
        return None
    fix = f"Look for disk errors in `dmesg`. If there are none, `mount -o remount,rw {mount.path}`."
    if mount.network or meant:
        fix = f"Mount {mount.path} for writing, and export it so. If it is meant to be read-only, waive this."
    status = WARN if meant and place.use == Use.HOMES else severity(node, place)
    return _certain(node, place, Finding(status, f"{named(place)} is read-only", place.path, fix=fix), False)


def _wanted_mib(node: Node, place: Place) -> float:
    if place.use == Use.SHARED_MEMORY:
        return SHARED_MEMORY.of(node) if is_among(node, Hosts.WITH_JOBS) else 0
    return FREE.of(node) if NEEDS[place.use].roomy else 0


def _space(node: Node, place: Place, look: Look) -> Finding | None:
    """What is left counts, and not its share: a tenth of a large disk is plenty."""
    least, wanted = NEEDS[place.use].least_mib, _wanted_mib(node, place)
    if look.free_mib is None or look.size_mib is None or look.free_mib >= max(least, wanted):
        return None
    full, small = look.free_mib < least, look.size_mib < max(least, wanted)
    if small and place.use in (Use.OTHER, Use.LOGS) and 2 * look.free_mib > look.size_mib:
        return None
    evidence = [f"{look.free_mib} of {look.size_mib} MiB are free on {place.mount.path} ({place.mount.type})"]
    what, fix = "is full" if full else "is nearly full", None
    if small:
        used_up = 2 * look.free_mib <= look.size_mib and full
        what = f"{'is full, and ' if used_up else ''}is too small, at {look.size_mib} MiB"
        resize = f"`mount -o remount,size=SIZE {place.mount.path}`, or a container's own setting, enlarges it"
        fix = f"Free space there, and give it more: {resize if place.mount.in_memory else 'move it to a larger disk'}."
    status = severity(node, place) if full and place.use != Use.SOFTWARE else WARN
    return _certain(node, place, Finding(status, f"{named(place)} {what}", place.path, evidence, fix), True)


def _inodes(node: Node, place: Place, look: Look) -> Finding | None:
    wanted = _FEW_INODES if NEEDS[place.use].roomy else _LEAST_INODES
    if look.free_inodes is None or not 0 <= look.free_inodes < wanted or "ceph" in place.mount.type:
        return None  # CephFS makes inodes on demand, and says that -1 or 0 are free
    none_left = look.free_inodes < _LEAST_INODES
    finding = Finding(
        severity(node, place) if none_left and place.use != Use.SOFTWARE else WARN,
        f"{named(place)} is {'' if none_left else 'nearly '}out of inodes, which new files need",
        place.path,
        [f"{look.free_inodes} inodes are free on {place.mount.path} ({place.mount.type})"],
        f"Delete small files there. `du -x --inodes --max-depth=2 {place.mount.path}` shows where they are.",
    )
    return _certain(node, place, finding, True)


def _noexec(node: Node, place: Place) -> Finding | None:
    if "noexec" not in place.mount.options or place.use not in _RUN_FROM or not is_among(node, Hosts.WITH_JOBS):
        return None
    status, harm = _RUN_FROM[place.use]
    fix = f"Run `mount -o remount,exec {place.mount.path}`, and take noexec out of its fstab line or mount unit."
    return Finding(status, f"{named(place)} is mounted noexec, so {harm}", place.path, fix=fix)


def _missing(node: Node, place: Place, look: Look) -> Finding | None:
    """slurm.paths says whether Slurm's own directories exist, and who may use them."""
    if look.error not in ("ENOENT", "ENOTDIR", "ELOOP"):
        return None
    fix = f"Create it, or mount what belongs on {place.path}."
    if place.use in (Use.TMP, Use.SHARED_MEMORY):
        fix = f"Run `install -d -m 1777 {place.path}`."
    elif not place.declared:
        return None
    status = WARN if place.use in (Use.SCRATCH, Use.SOFTWARE) else severity(node, place)  # a prolog or role may make it
    return Finding(status, f"{named(place)} does not exist as a directory", place.path, fix=fix)


def _mode(node: Node, place: Place, look: Look) -> Finding | None:
    if look.mode is None or look.private or _OF_A_JOB.search(place.mount.root):
        return None
    shown = f"{named(place)} has mode {look.mode:04o}"
    if place.use in _OPEN_TO_ALL and not is_open_to_all(look.mode):
        closed = look.mode & 0o003 != 0o003
        message = f"{shown}, so users {'cannot write there' if closed else 'can delete the files of others'}"
        status = severity(node, place) if closed else WARN
        return Finding(status, message, place.path, fix=f"Run `chmod 1777 {place.path}`.")
    for_all = place.path == "/home" or place.use in (Use.SOFTWARE, Use.SCRATCH)
    if for_all and not look.mode & (stat.S_IXGRP | stat.S_IXOTH):
        status = severity(node, place) if look.owner == 0 else WARN
        return Finding(status, f"{shown}, so users cannot enter it", place.path, fix=f"Run `chmod a+rx {place.path}`.")
    return None

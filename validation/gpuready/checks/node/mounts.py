"""Whether what should be mounted is there, and answers."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator

from gpuready.checks.model import FAIL, PASS, UNTIL_MENDED, WARN, Finding, Node, Status, check, count
from gpuready.checks.shared import places
from gpuready.checks.shared.cluster import is_among, is_compute
from gpuready.checks.shared.like_nodes import node_kind
from gpuready.common.snapshot.hosts import Hosts
from gpuready.common.snapshot.storage import Mount, Place, Use, inside

_FOR_ALL_NODES = (Use.HOMES, Use.SOFTWARE)  # other mounts may differ from one kind of node to the next
_COMPARED = (*_FOR_ALL_NODES, Use.SCRATCH, Use.SHARED, Use.OTHER)
_TEMPORARY = (Use.TMP, Use.VAR_TMP, Use.SHARED_MEMORY, Use.RUN, Use.TMPFS, Use.LOGS)  # often laid over on purpose
_NO_FAULT_OF_A_MOUNT = (None, "ENOENT", "ENOTDIR", "EACCES", "EPERM", "ELOOP", "ENOKEY", "EKEYEXPIRED")


@check(
    "node.mounts",
    fix="Mount it, with `mount PATH` if fstab has it or else by running site.yml. `journalctl -b` says why it failed.",
)
def mounts(node: Node) -> Iterator[Finding]:
    """Where a mount is missing, a job finds an empty directory in place of its files. Where one hangs, so does the
    job."""
    if missing := places.without_evidence(node):
        yield missing
        return
    own = places.of(node)
    found: list[tuple[object, Finding]] = [(_cause(place), finding) for place in own if (finding := fault(node, place))]
    blamed = {finding.subject for _, finding in found}
    found += [(finding.subject, finding) for finding in _on_others_only(node, own) if finding.subject not in blamed]
    number = len({place.mount.path for place in own})
    yield from places.one_for_each_cause(found) or [Finding(PASS, f"{count(number, 'mount')}, and none is missing")]


def fault(node: Node, place: Place) -> Finding | None:
    """Return what is wrong with the mount under a place."""
    finding = _dead(node, place)
    if not finding and not node.in_pod:  # a pod's mounts are the chart's, and its fstab an image's
        finding = _covered(node, place) or _not_mounted(node, place) or _unlike_others(node, place)
    return finding


def _cause(place: Place) -> str:
    """Return the mount point at fault."""
    expected = [place.mount, *place.hidden, *([place.fstab] if place.fstab else [])]
    deepest = max((mount.path for mount in expected), key=len)
    return deepest if deepest != "/" else "/home" if inside(place.path, "/home") else place.path


def _shown(mount: Mount) -> str:
    return f"{mount.source}{'' if mount.root == '/' else f'[{mount.root}]'} ({mount.type}) on {mount.path}"


def _severity(node: Node, place: Place) -> Status:
    """What a cluster's fstab mounts where jobs run is taken to be for jobs."""
    if place.use == Use.OTHER and place.fstab and place.fstab.path == place.real_path and is_compute(node):
        return FAIL
    return places.severity(node, place)


def _dead(node: Node, place: Place) -> Finding | None:
    look, mount = place.look, place.mount
    if not look or (not look.silent and look.error in _NO_FAULT_OF_A_MOUNT):
        return None
    what = "hangs" if look.silent else f"cannot be read: {os.strerror(getattr(errno, look.error or '', errno.EIO))}"
    fix = "Look for the disk's errors in `dmesg`."
    # Unlike a mount that is absent, one that is dead is never meant, and any job may touch it.
    status = FAIL if is_compute(node) else _severity(node, place)
    if mount.network or mount.type == "autofs":
        fix = f"Check its server and the network to it. If they are well, `umount -l {mount.path}` and mount it again."
    return Finding(status, f"{places.named(place)} {what}", place.path, [_shown(mount)], fix)


def _covered(node: Node, place: Place) -> Finding | None:
    """A network file system over a local one is usual, and so is whatever fstab asks for."""
    top, entry = place.mount, place.fstab
    if place.use in _TEMPORARY or top.network or (entry and (entry.path, entry.type) == (top.path, top.type)):
        return None
    lost = next((m for m in place.hidden if m.network or (top.in_memory and not m.in_memory)), None)
    if not lost:
        return None
    message = f"{places.named(place)} is not mounted as it should be: another file system, {top.type}, is over it"
    fix = f"Find out what mounted it, and uncover the right one with `umount {top.path}`."
    evidence = [f"on top: {_shown(top)}", f"hidden: {_shown(lost)}"]
    return Finding(_severity(node, place), message, place.path, evidence, fix)


def _not_mounted(node: Node, place: Place) -> Finding | None:
    entry, said, mount = place.fstab, place.declared, place.mount
    status, fix = _severity(node, place), None
    if mount.type == "autofs" or (place.look and place.look.silent):
        return None
    if entry and _is_not_what_fstab_says(mount, entry):
        if {"nofail", "nobootwait"} & set(entry.options) and not entry.network:
            if place.use == Use.OTHER:  # cloud images list disks that most instances do not have
                return None
            status = WARN
        if place.use == Use.OTHER:
            fix = f"Run `mount {entry.path}` or, if no job needs it any more, delete its line from /etc/fstab."
            status = WARN if _is_left_over(node, place) else status
        why, evidence = "fstab has it", [f"fstab: {_shown(entry)}"]
    elif said and (mount.path != place.real_path if said.mount_point else _is_bare_directory(node, place)):
        why, evidence = "the inventory names it", []
    else:
        return None
    message = f"{places.named(place)} is not mounted, though {why}"
    certain = status == FAIL and place.use != Use.OTHER
    evidence.append(f"here: {_shown(mount)}")
    return Finding(status, message, place.path, evidence, fix, drain=UNTIL_MENDED if certain else None)


def _is_left_over(node: Node, place: Place) -> bool:
    """A line that all like nodes have, and that none has mounted, may as well be of a server that is down."""
    if place.path in node.fleet.once(_mounted_anywhere):
        return False
    point_is_gone = bool(place.look and place.look.error == "ENOENT")  # systemd makes it for each attempt
    return point_is_gone or place.path not in node.fleet.once(_in_every_fstab).get(node_kind(node), {place.path})


def _mounted_anywhere(nodes: list[Node]) -> set[str]:
    everywhere = (place for node in nodes if node.seen.storage for place in node.seen.storage.places)
    return {place.path for place in everywhere if place.mount.path == place.real_path}


def _in_every_fstab(nodes: list[Node]) -> dict[object, set[str]]:
    """Return, for each kind of node, the mount points that all of that kind list."""
    common: dict[object, set[str]] = {}
    for node in nodes:
        if node.seen.storage:
            own = {p.path for p in node.seen.storage.places if p.fstab and p.fstab.path == p.real_path}
            common.setdefault(node_kind(node), own).intersection_update(own)
    return common


def _is_not_what_fstab_says(mount: Mount, entry: Mount) -> bool:
    return not inside(mount.path, entry.path) or (mount.path == entry.path and entry.network and mount.in_memory)


def _has_nothing(place: Place) -> bool:
    return bool(place.look and (place.look.empty or place.look.error == "ENOENT"))


def _is_bare_directory(node: Node, place: Place) -> bool:
    """With files in it, a directory on the root file system may be the one that the others mount."""
    should_have_files = place.use == Use.SHARED or (place.use == Use.SOFTWARE and bool(node.seen.software))
    return should_have_files and place.mount.path == "/" and _has_nothing(place)


class _Census:
    """What the compute nodes have mounted, for all of them together and for each kind."""

    def __init__(self, nodes: list[Node]) -> None:
        self.sizes: dict[object, int] = {}
        self.mounted: dict[object, dict[str, dict[str, Place]]] = {}  # kind -> path -> node -> place
        for node in nodes:
            if not node.seen.storage or node.in_pod or not is_compute(node):
                continue
            for kind in (None, node_kind(node)):
                self.sizes[kind] = self.sizes.get(kind, 0) + 1
                for place in node.seen.storage.places:
                    if place.use in _COMPARED and place.mount.path != "/" and place.mount.shared:
                        self.mounted.setdefault(kind, {}).setdefault(place.path, {})[node.name] = place


def _unlike_others(node: Node, place: Place) -> Finding | None:
    serves = node.seen.storage and node.seen.storage.exports and not _has_nothing(place)
    if place.use not in _COMPARED or place.mount.type == "autofs" or serves:
        return None
    if place.mount.shared and place.mount.path != "/":
        return None
    return _lacking(node, place.path, place)


def _on_others_only(node: Node, own: list[Place]) -> Iterator[Finding]:
    """A mount that is neither here nor in this node's fstab is known only from the like nodes."""
    if node.in_pod or not is_compute(node) or (node.seen.storage and node.seen.storage.exports):
        return
    known = {place.path for place in own}
    for path, others in node.fleet.once(_Census).mounted.get(node_kind(node), {}).items():
        if path not in known and next(iter(others.values())).use == Use.OTHER:
            yield from filter(None, [_lacking(node, path, None)])


def _lacking(node: Node, path: str, place: Place | None) -> Finding | None:
    """Compute nodes that all lack what the login node has are a cluster with no shared home, which is healthy."""
    census, for_all = node.fleet.once(_Census), bool(place and place.use in _FOR_ALL_NODES)
    if not is_among(node, Hosts.IN_SLURM) or not is_among(node, Hosts.WITH_USERS):
        return None
    kind = None if for_all else node_kind(node)
    having = census.mounted.get(kind, {}).get(path)
    if not having or node.name in having:
        return None
    others = census.sizes[kind] - is_compute(node)
    example, theirs = next(iter(having.items()))
    most = 2 * len(having) > others
    name, evidence = places.named(place or theirs), [f"{example} has {_shown(theirs.mount)}"]
    if not for_all and is_compute(node) and len(census.mounted[None][path]) == census.sizes[None] - 1 > 1:
        return Finding(FAIL, f"{name} is not mounted, as it is on all other compute nodes", path, evidence)
    if most and (len(having) > 1 or (for_all and place and _has_nothing(place))):
        message = f"{name} is not mounted, as it is on {'other compute' if for_all else 'like'} nodes"
        return Finding(FAIL if for_all else WARN, message, path, evidence)
    if not most and not for_all:
        return None
    fix = "Mount it on all of them or on none. If the difference is meant, waive it."
    return Finding(WARN, f"the nodes differ in {name}: only some mount it", path, evidence, fix, [example])

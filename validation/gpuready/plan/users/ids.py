"""One UID for each user and one GID for each group, on all hosts and for good.

They are kept in the controller's record, which elastic nodes get too. Each host has a ledger of its own, in case that
record is lost.
"""

from __future__ import annotations

import datetime
import hashlib
import re
from dataclasses import replace

from gpuready.common.errors import InputError
from gpuready.common.records import Record
from gpuready.common.snapshot import Account
from gpuready.node.users import accounts
from gpuready.plan.base import base_role
from gpuready.plan.model import Host
from gpuready.plan.users import entries

_CHOSEN = range(30000, 60000)  # above what useradd and most directories have given out
_TRIES = 4


def candidates(name: str) -> list[int]:
    """They follow from the name, so that the probe can ask whether a directory has them, which it cannot list."""
    digests = (hashlib.sha256(f"{name} {attempt}".encode()).hexdigest() for attempt in range(_TRIES))
    return [_CHOSEN[int(digest, 16) % len(_CHOSEN)] for digest in digests]


def with_ids(record: Record, earlier: Record | None, hosts: list[Host]) -> Record:
    """Return the controller's record with the ids of everyone who is declared, or ever was."""
    uids, gids, locked = _declared(hosts)
    probed = [host for host in hosts if host.snapshot]
    users: dict[str, Account] = {}
    groups: dict[str, int] = {}
    for host in probed:
        ledger = accounts.Ledger.parse(host.setup.texts.get(accounts.LEDGER))
        users.update({name: Account(user.uid, user.gid) for name, user in ledger.users.items()})
        groups.update(ledger.groups)
    users.update((earlier or record).kept.users)
    groups.update((earlier or record).kept.groups)

    if left_out := [host.name for host in hosts if not (host.snapshot or host.elastic)]:
        _refuse_new_numbers({**uids, **gids}, {**{n: user.uid for n, user in users.items()}, **groups}, left_out[0])
    taken = {*uids.values(), *gids.values(), *groups.values(), *(user.uid for user in users.values())}
    for host in probed if uids or gids else []:
        taken.update((user.uid for user in host.setup.users.values()), host.setup.groups.values())
        taken.update(base_role.uids(host.settings).values())
    for name, uid in sorted(uids.items()):
        if uid and not (name in users and users[name].uid == uid):
            users[name] = _existing(name, uid, probed) or Account(uid, uid)
        elif name not in users and name not in locked:
            users[name] = Account(chosen := _choose(name, taken), chosen)
    for name, gid in sorted(gids.items()):
        if gid or name not in groups:
            groups[name] = gid or _choose(name, taken)

    for name in sorted(users.keys() & uids.keys() - locked):
        _refuse_a_strangers_group(name, users[name], probed)

    kept = replace(record.kept, users=dict(sorted(users.items())), groups=dict(sorted(groups.items())))
    now = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="microseconds")
    return record if kept == record.kept else replace(record, kept=kept, recorded_at=now)


def _declared(hosts: list[Host]) -> tuple[dict[str, int | None], dict[str, int | None], set[str]]:
    """Return the UIDs and GIDs that the inventory gives, and the users who are absent on all their hosts."""
    uids: dict[str, int | None] = {}
    gids: dict[str, int | None] = {}
    present: set[str] = set()
    for host in hosts:
        found = entries.parse(host.settings)
        present.update(user.name for user in found.users if not user.absent)
        for known, given in ((uids, {user.name: user.uid for user in found.users}), (gids, found.groups)):
            for name, number in given.items():
                if known.setdefault(name, number) != number:
                    raise InputError(f"{host.name} gives {name} another id than other hosts do. Give the same on all.")
    return uids, gids, uids.keys() - present


def _refuse_new_numbers(given: dict[str, int | None], kept: dict[str, int], left_out: str) -> None:
    for name, number in given.items():
        if number and kept.get(name, number) != number:
            raise InputError(f"{name} has had the id {kept[name]}. To change it, run on all hosts, {left_out} too.")


def _existing(name: str, uid: int, hosts: list[Host]) -> Account | None:
    """An account that was made by hand keeps its group."""
    found = (host.setup.users.get(name) for host in hosts)
    return next((account for account in found if account and account.uid == uid), None)


def _refuse_a_strangers_group(name: str, ids: Account, hosts: list[Host]) -> None:
    """On a host that is yet to get an account that was made by hand, its GID may be another group's."""
    if ids.gid == ids.uid:
        return
    line = re.compile(rf"(?m)^([^:\n]+):[^:\n]*:{ids.gid}:")
    groups = {host.name: set(line.findall(host.setup.texts.get("/etc/group", ""))) for host in hosts}
    own = {group for host in hosts if name in host.setup.users for group in groups[host.name]}
    for host in hosts:
        if own and name not in host.setup.users and (others := sorted(groups[host.name] - own - {name})):
            raise InputError(
                f"{name}'s group {min(own)} has GID {ids.gid}, which on {host.name} is the group {others[0]}. "
                "Give one of the two another GID."
            )


def _choose(name: str, taken: set[int | None]) -> int:
    for number in candidates(name):
        if number not in taken:
            taken.add(number)
            return number
    raise InputError(f"The ids that gpuready would give {name} are taken. Give it a uid or a gid that is free.")

"""The inventory's accounts, users and QOS, checked and put into Slurm's terms."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from gpuready.common.errors import InputError
from gpuready.inventory.variables import Settings
from gpuready.node.slurm.accounting_records import CLEAR, GPU, Entry, WantedRecords

_LIMITS = {
    "max_gpus": "GrpTRES",
    "max_gpus_per_job": "MaxTRESPerJob",
    "max_gpus_per_user": "MaxTRESPerUser",
    "max_gpus_per_account": "MaxTRESPerAccount",
}
_NUMBERS = {"priority": ("Priority", 2**32 - 3), "shares": ("Fairshare", 2**31 - 2)}  # the next means `parent`


def wanted(settings: Settings) -> WantedRecords:
    """Parents come before their children."""
    found = WantedRecords(
        qos=[_entry("accounting_qos", given) for given in settings["accounting_qos"]],
        accounts=[_entry("accounting_accounts", given) for given in settings["accounting_accounts"]],
    )
    for given in settings["accounting_users"]:
        name = given["name"]
        if not given["accounts"] and given["state"] == "present":
            raise InputError(f"accounting_users: {name} needs accounts, a list of at least one.")
        for account in given["accounts"] or [""]:
            found.users.append(_entry("accounting_users", given, account and _name("accounting_users", account)))
        default = given["default_account"]
        if default and found.default_accounts.setdefault(name, _name("accounting_users", default)) != default:
            raise InputError(f"accounting_users: {name} has two default accounts.")
    if interim := settings["users_slurm_account"]:
        found.interim_accounts = {given["name"]: interim for given in settings["users_accounts"]}
    _refuse_contradictions(found)
    parents = {entry.name: entry.fields.get("Parent", "") for entry in found.accounts}
    found.accounts.sort(key=lambda entry: _depth(entry.name, parents))
    return found


def limited(found: WantedRecords) -> set[str]:
    """Return the resources that have a limit, such as gres/gpu and gres/gpu:h100."""
    limits = (limit for entry in found.entries if not entry.absent for limit in entry.limits.values())
    return {resource for limit in limits for resource, count in limit.items() if count != CLEAR}


def limited_types(found: WantedRecords) -> list[str]:
    return sorted(resource.partition(":")[2] for resource in limited(found) - {GPU})


def _entry(variable: str, given: dict[str, Any], account: str = "") -> Entry:
    name = given["name"]
    if variable != "accounting_users":
        _name(variable, name)
    elif not re.fullmatch(r"\w[\w.@-]*", name, re.ASCII):
        raise InputError(f"{variable}: {name!r} may hold only letters, digits and ._@-.")
    where = f"{variable}: {name}"
    entry = Entry(name, account, absent=given["state"] == "absent")
    if entry.absent and name == ("normal" if variable == "accounting_qos" else "root"):
        raise InputError(f"{where} is Slurm's own, and cannot be deleted.")
    for key, field in (("parent", "Parent"), ("default_qos", "DefaultQOS")):
        if given.get(key) is not None:
            entry.fields[field] = _name(where, given[key])
    if given.get("qos") is not None:
        entry.fields["QOS"] = ",".join(sorted({_name(where, qos) for qos in given["qos"]}))
        if given["qos"] and given["default_qos"] not in (None, *given["qos"]):
            raise InputError(f"{where}: its default_qos, {given['default_qos']}, is not in its qos.")
    for key, (field, most) in _NUMBERS.items():
        if given.get(key) is not None:
            if not 0 <= given[key] <= most:
                raise InputError(f"{where}: {key} must be from 0 to {most}.")
            entry.fields[field] = str(given[key])
    if (text := given.get("description")) is not None:
        # sacctmgr puts it into SQL with only its quotes replaced.
        if not text.strip() or re.search(r"[\\\x00-\x1f\x7f]", text):
            raise InputError(f"{where}: Slurm cannot keep a description that is empty, or has a \\ or a line break.")
        entry.fields["Description"] = re.sub("['\"]", "`", text.strip()).encode().lower().decode()  # as it is stored
    for key, field in _LIMITS.items():
        if given.get(key) is not None:
            entry.limits[field] = _limit(f"{where}: {key}", given[key])
    return entry


def _name(where: str, name: str) -> str:
    if not re.fullmatch(r"[a-z0-9_][a-z0-9_.-]*", name):
        raise InputError(f"{where}: {name!r} may hold only lower-case letters, digits and ._-.")
    return name


def _limit(where: str, value: Any) -> dict[str, int]:
    limit = {}
    for kind, count in (value if isinstance(value, dict) else {"total": value}).items():
        if not re.fullmatch(r"-1|\d{1,9}", str(count), re.ASCII):
            raise InputError(f"{where}: {count!r} should be a number of GPUs, or -1 for no limit.")
        if not re.fullmatch(r"\w[\w.+-]*", str(kind), re.ASCII):
            raise InputError(f"{where}: {kind!r} should be a GPU type, or total.")
        limit[GPU if kind == "total" else f"{GPU}:{str(kind).lower()}"] = int(count)
    return limit


def _refuse_contradictions(found: WantedRecords) -> None:
    _once("accounting_qos", (entry.name for entry in found.qos))
    _once("accounting_accounts", (entry.name for entry in found.accounts))
    _once("accounting_users", (f"{entry.name} in {entry.account or 'all accounts'}" for entry in found.users))
    leaving = {entry.name for entry in found.users if not entry.account}
    if both := sorted(leaving & {entry.name for entry in found.users if not entry.absent}):
        raise InputError(f"accounting_users: {both[0]} is both absent and in an account.")
    if any(entry.name == "root" and "Parent" in entry.fields for entry in found.accounts):
        raise InputError("accounting_accounts: root is the top account, and has no parent.")
    accounts, qos = ({entry.name for entry in entries if entry.absent} for entries in (found.accounts, found.qos))
    for entry in (entry for entry in found.entries if not entry.absent):
        if gone := sorted(entry.needed_accounts & accounts | entry.needed_qos & qos):
            raise InputError(f"In accounting, {entry.name} needs {gone[0]}, which has state: absent.")


def _once(variable: str, names: Iterable[str]) -> None:
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"{variable} has {twice[0]} twice.")


def _depth(name: str, parents: dict[str, str]) -> int:
    chain = [name]
    while parent := parents.get(chain[-1]):
        if parent in chain:
            raise InputError(f"accounting_accounts: {parent} would be its own ancestor.")
        chain.append(parent)
    return len(chain)

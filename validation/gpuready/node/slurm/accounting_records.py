"""Compare the accounts, users and QOS that are wanted with those that Slurm has. Nothing here runs a tool."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from gpuready.common.errors import InputError, suggestion

GPU = "gres/gpu"
CLEAR = -1


@dataclass
class Entry:
    """A QOS, an account, or a user in one account. Keys are sacctmgr's, and one that is not here is left alone."""

    name: str
    account: str = ""  # a user's; none means all
    fields: dict[str, str] = field(default_factory=dict)
    limits: dict[str, dict[str, int]] = field(default_factory=dict)  # GrpTRES -> gres/gpu -> 8
    absent: bool = False
    partition: str = ""  # of a user's association that an admin has made

    @property
    def needed_accounts(self) -> set[str]:
        return {self.account, self.fields.get("Parent", "")} - {""}

    @property
    def needed_qos(self) -> set[str]:
        names = [*self.fields.get("QOS", "").split(","), self.fields.get("DefaultQOS", "")]
        return {name.lstrip("+") for name in names} - {""}


@dataclass
class WantedRecords:
    qos: list[Entry] = field(default_factory=list)
    accounts: list[Entry] = field(default_factory=list)
    users: list[Entry] = field(default_factory=list)
    default_accounts: dict[str, str] = field(default_factory=dict)  # by user
    interim_accounts: dict[str, str] = field(default_factory=dict)  # by user: the one given to those who have none

    @property
    def entries(self) -> list[Entry]:
        return [*self.qos, *self.accounts, *self.users]


@dataclass
class StoredRecords(WantedRecords):
    """What the database has for this cluster."""

    resources: list[str] = field(default_factory=list)  # those that a limit can name


@dataclass
class AccountedJob:
    id: str
    user: str
    account: str
    qos: str
    pending: bool


@dataclass
class Change:
    text: str
    argv: list[str]  # for sacctmgr
    waits: bool = False  # for slurmctld


def new_cluster() -> StoredRecords:
    return StoredRecords([Entry("normal")], [Entry("root")], [Entry("root", "root")], {"root": "root"})


def changes(wanted: WantedRecords, held: StoredRecords, cluster: str, jobs: list[AccountedJob] | None) -> list[Change]:
    """Return what to do, in order, or refuse it all. `jobs` is None if slurmctld does not answer."""
    refuse_unknown(wanted, held)
    here = f"cluster={cluster}"
    found: list[Change] = []
    for kind, entries, existing in (("qos", wanted.qos, held.qos), ("account", wanted.accounts, held.accounts)):
        by_name = {entry.name: entry for entry in existing}
        for entry in (entry for entry in entries if not entry.absent):
            where = [f"name={entry.name}", here] if kind == "account" else [f"name={entry.name}"]
            found += _add_or_modify(kind, entry, by_name.get(entry.name), where, held)
    members = {(user.name, user.account): user for user in held.users if not user.partition}
    in_partitions = {(user.name, user.account) for user in held.users if user.partition}
    defaults = dict(held.default_accounts)
    for entry in (entry for entry in wanted.users if not entry.absent):
        key, where = (entry.name, entry.account), [f"name={entry.name}", f"account={entry.account}", here]
        first = [] if entry.name in defaults else [f"defaultaccount={entry.account}"]
        defaults.setdefault(*key)
        outside_partitions = ['partition=""'] if key in in_partitions else []
        found += _add_or_modify("user", entry, members.get(key), where, held, first, outside_partitions)
    for user, account in {**_out_of_interim_accounts(wanted, defaults), **wanted.default_accounts}.items():
        if user in defaults and defaults[user] != account:
            argv = ["modify", "user", "where", f"name={user}", here, "set", f"defaultaccount={account}"]
            found.append(Change(f"user {user}: DefaultAccount {defaults[user]} -> {account}", argv))
            defaults[user] = account
    return found + list(_deletions(wanted, held, here, defaults, jobs))


def _out_of_interim_accounts(wanted: WantedRecords, defaults: dict[str, str]) -> dict[str, str]:
    """Return the new default of each user who has been given accounts. Their shares and limits would not apply else."""
    given: dict[str, list[str]] = {}
    for entry in (entry for entry in wanted.users if not entry.absent):
        given.setdefault(entry.name, []).append(entry.account)
    return {
        user: given[user][0]
        for user, interim in wanted.interim_accounts.items()
        if user in given and defaults.get(user) == interim and interim not in given[user]
    }


def _label(kind: str, entry: Entry) -> str:
    return f"{kind} {entry.name} in {entry.account}" if entry.account else f"{kind} {entry.name}"


def _add_or_modify(
    kind: str,
    entry: Entry,
    now: Entry | None,
    where: list[str],
    held: StoredRecords,
    when_added: list[str] | None = None,
    when_modified: list[str] | None = None,
) -> Iterator[Change]:
    label, fields = _label(kind, entry), dict(entry.fields)
    if now is None:
        first = [f"{key}={fields.pop(key)}" for key in ("Parent", "Fairshare") if key in fields]
        yield Change(" ".join(["add", label, *first]), ["add", kind, *where, *first, *(when_added or [])])
        now = Entry(entry.name)

    def modify(settings: list[tuple[str, str]], where: list[str], waits: bool = False) -> Iterator[Change]:
        if settings:
            argv = ["modify", kind, "where", *where, *(when_modified or []), "set", *(word for _, word in settings)]
            yield Change(f"{label}: {', '.join(text for text, _ in settings)}", argv, waits)

    # An account's description is for all clusters, a move takes nothing else, and QOS and its default go together.
    for keys in (["Description"], ["Parent"], ["Priority", "Fairshare", "QOS", "DefaultQOS"]):
        before = {key: now.fields.get(key, "") for key in keys if key in fields}
        differing = [key for key, value in before.items() if value.lower() != fields[key].lower()]
        settings = [(f"{k} {before[k] or 'none'} -> {fields[k] or 'none'}", f"{k}={fields[k]}") for k in differing]
        yield from modify(settings, where[:1] if keys == ["Description"] else where)
    for key, limit in entry.limits.items():
        for resource, count in limit.items():
            if (old := now.limits.get(key, {}).get(resource, CLEAR)) != count:
                text = f"{key} {resource} {'none' if old == CLEAR else old} -> {'none' if count == CLEAR else count}"
                yield from modify([(text, f"{key}={resource}={count}")], where, resource not in held.resources)


def refuse_unknown(wanted: WantedRecords, held: StoredRecords) -> None:
    accounts = {entry.name for entry in (*held.accounts, *wanted.accounts)}
    qos = {entry.name for entry in (*held.qos, *wanted.qos)}
    for entry in (entry for entry in wanted.entries if not entry.absent):
        for kind, needed, known in (("account", entry.needed_accounts, accounts), ("QOS", entry.needed_qos, qos)):
            for name in sorted(needed - known):
                raise InputError(
                    f"{entry.name} needs the {kind} {name}, which neither the inventory nor Slurm has."
                    f"{suggestion(name, known)}"
                )
    members = {(user.name, user.account) for user in (*held.users, *wanted.users)}
    members -= {(user.name, user.account) for user in wanted.users if user.absent}
    for user, account in wanted.default_accounts.items():
        if (user, account) not in members:
            raise InputError(f"accounting_users: {user} is not in {account}, which is its default_account.")


def _deletions(
    wanted: WantedRecords, held: StoredRecords, here: str, defaults: dict[str, str], jobs: list[AccountedJob] | None
) -> Iterator[Change]:
    """Slurm would take along an account's users and children, and strand waiting jobs."""
    leaving = {(entry.name, entry.account) for entry in wanted.users if entry.absent}
    gone = [user for user in held.users if {(user.name, user.account), (user.name, "")} & leaving]
    staying = [user for user in held.users if user not in gone]
    yield from _user_deletions(gone, [*staying, *wanted.users], here, defaults, jobs)

    absent = {entry.name for entry in wanted.accounts if entry.absent}
    remaining = _as_wanted([account for account in held.accounts if account.name not in absent] + staying, wanted)
    for account in reversed(held.accounts):  # sacctmgr lists parents first
        if account.name in absent:
            yield _account_deletion(account.name, here, remaining, jobs)
    for name in sorted({entry.name for entry in wanted.qos if entry.absent} & {entry.name for entry in held.qos}):
        yield _qos_deletion(name, remaining, jobs)


def _as_wanted(existing: list[Entry], wanted: WantedRecords) -> list[Entry]:
    """Return accounts and users with the fields that they are about to get."""
    declared = {(entry.name, entry.account): entry.fields for entry in (*wanted.accounts, *wanted.users)}
    return [
        Entry(now.name, now.account, {**now.fields, **declared.get((now.name, now.account), {})}) for now in existing
    ]


def _user_deletions(
    gone: list[Entry], others: list[Entry], here: str, defaults: dict[str, str], jobs: list[AccountedJob] | None
) -> Iterator[Change]:
    for name in dict.fromkeys(user.name for user in gone):
        left = sorted({user.account for user in gone if user.name == name})
        stays = any(user.name == name and not user.absent for user in others)
        if stays and defaults.get(name) in left:
            raise InputError(f"Not taking {name} out of {defaults[name]}, its default. Give it a default_account.")
        where = ["user", "where", f"name={name}", f"account={','.join(left)}", here]
        busy = [job for job in jobs or [] if job.user == name and (job.account or defaults.get(name)) in left]
        yield _deletion(f"user {name} in {', '.join(left)}", where, busy, users=[], waits=jobs is None)


def _account_deletion(name: str, here: str, remaining: list[Entry], jobs: list[AccountedJob] | None) -> Change:
    users = sorted({entry.name for entry in remaining if name in entry.needed_accounts})
    busy = [job for job in jobs or [] if job.account == name]
    return _deletion(f"account {name}", ["account", "where", f"name={name}", here], busy, users, waits=jobs is None)


def _qos_deletion(name: str, remaining: list[Entry], jobs: list[AccountedJob] | None) -> Change:
    users = sorted({entry.name for entry in remaining if name in entry.needed_qos})
    busy = [job for job in jobs or [] if name in job.qos.split(",")]
    return _deletion(f"qos {name}", ["qos", "where", f"name={name}"], busy, users, waits=jobs is None)


def _deletion(label: str, where: list[str], busy: list[AccountedJob], users: list[str], waits: bool) -> Change:
    if busy:
        raise InputError(f"Not deleting {label}: it has the job {busy[0].id}. Wait for it, or cancel it.")
    if users:
        raise InputError(f"Not deleting {label}: it is in use by {', '.join(users)}. Move or remove them too.")
    return Change(f"delete {label}", ["delete", *where], waits)


def members(wanted: WantedRecords, held: StoredRecords) -> set[tuple[str, str]]:
    """Return who will be in which account."""
    leaving = {(user.name, user.account) for user in wanted.users if user.absent}
    found = {(user.name, user.account) for user in (*held.users, *wanted.users)}
    return {(name, account) for name, account in found - leaving if (name, "") not in leaving}

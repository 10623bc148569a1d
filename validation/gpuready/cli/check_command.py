"""`gpuready check` and `gpuready snapshot`. They import what they need, so that --help is quick."""

from __future__ import annotations

import argparse
import atexit
import gc
import json
import os
from typing import Any

from gpuready.cli.console import READY, say, show, write
from gpuready.common.errors import InputError
from gpuready.validate.options import OPTIONS, flags


def add_to(commands: Any) -> None:
    check = commands.add_parser(
        "check",
        help="check hosts and give a verdict",
        description="Exit status: 0 ready, 1 not ready, 2 wrong usage or input.",
        allow_abbrev=False,
    )
    check.set_defaults(run=_check)
    check.add_argument("--hosts", help="ansible://GROUP, ssh://, local://, podman://, kubectl://, names or gpu[01-04]")
    check.add_argument("-i", "--inventory", action="append", default=[], help="an Ansible inventory")
    check.add_argument("--snapshot", nargs="+", metavar="FILE", help="judge saved snapshots; no host is contacted")
    check.add_argument("--sysroot", metavar="DIR", help="read this machine's /sys, /proc and /dev under DIR")
    check.add_argument("--ssh-config", metavar="FILE", help="for hosts that are not in an inventory")
    check.add_argument(
        "-v", "--verbose", action="store_true", help="show each command that is run on a host, on standard error"
    )
    for name, keywords in OPTIONS.items():
        check.add_argument(*flags(name), **keywords)


def add_snapshot_to(commands: Any) -> None:
    snapshot = commands.add_parser("snapshot", help="print this machine's snapshot as JSON")
    snapshot.set_defaults(run=_snapshot)
    snapshot.add_argument("--sysroot", metavar="DIR", default="/", help="read /sys, /proc and /dev under DIR")


def _folder(path: str) -> str:
    if not os.path.isdir(path):
        raise InputError(f"--sysroot {path} is not a folder.")
    return os.path.abspath(path)


def _snapshot(arguments: argparse.Namespace) -> int:
    from gpuready import probe

    request = {"sysroot": _folder(arguments.sysroot), "cluster_rules": True}
    write(json.dumps(probe.snapshot_json(request), indent=1) + "\n")
    return READY


def _check(arguments: argparse.Namespace) -> int:
    # Snapshots and results are millions of objects that live to the end, so searching them for garbage is wasted.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from gpuready.validate.fleet import hosts, saved
    from gpuready.validate.fleet.access import Access
    from gpuready.validate.report import files
    from gpuready.validate.session import Session

    values, sources = vars(arguments), arguments.inventory
    if arguments.snapshot:
        if arguments.sysroot or arguments.via or arguments.level not in (None, "quick"):
            raise InputError("--snapshot judges saved files, so it takes no --sysroot, --via or jobs' level.")
        if arguments.hosts is not None and not sources:
            raise InputError("--snapshot takes no --hosts without an inventory to choose them from.")
        targets, nodes = saved.load(arguments.snapshot, arguments.hosts, sources, Access.of(values), say)
        session = Session(targets, {**values, "level": "quick"}, say)
        session.use(nodes)
    else:
        ssh_options = ["-F", arguments.ssh_config] if arguments.ssh_config else []
        targets = hosts.reach(arguments.hosts, sources, ssh_options, values, say)
        if arguments.sysroot:
            if not all(target.transport.local for target in targets):
                raise InputError("--sysroot is for this machine only.")
            for target in targets:
                target.request["sysroot"] = _folder(arguments.sysroot)
        session = Session(targets, values, say, sources, ssh_options)
    return show(session.run(), to_stderr=files.takes_stdout(values))

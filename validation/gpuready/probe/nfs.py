"""What this machine's NFS server exports for us, and who has files open on it."""

from __future__ import annotations

import re

from gpuready.probe.machine import Machine

EXPORTS = "/etc/exports.d/gpuready.exports"
_CLIENTS = "/proc/fs/nfsd/clients"


def exports(machine: Machine) -> dict[str, list[str]]:
    """Return folder -> clients. A folder that has been deleted is left out, as exportfs would fail over it."""
    found: dict[str, list[str]] = {}
    for folder, client in re.findall(r"(?m)^(/\S*) ([^\s(]+)\(", machine.optional(EXPORTS) or ""):
        found.setdefault(folder, []).append(client)
    return {folder: clients for folder, clients in found.items() if machine.path(folder).is_dir()}


def addresses_with_open_files(machine: Machine) -> list[str]:
    """NFSv4 knows these. A delegation does not count, as a client keeps one for a file that it has closed."""
    found = []
    for client in machine.names(_CLIENTS):
        info = machine.optional(f"{_CLIENTS}/{client}/info") or ""
        address = re.search(r'(?m)^address: "\[?(?:::ffff:)?([^\]"]+)\]?:\d+"', info)
        silent = re.search(r"(?m)^status: (courtesy|expirable)", info)
        if address and not silent and "{ type: open," in (machine.optional(f"{_CLIENTS}/{client}/states") or ""):
            found.append(address[1])
    return found

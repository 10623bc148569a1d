"""Addresses, name resolution, and whether a port can be reached."""

from __future__ import annotations

import errno
import json
import os
import socket
import threading
import time

from gpuready.common.snapshot import Network
from gpuready.common.snapshot.configuration import Interface
from gpuready.probe import system
from gpuready.probe.machine import Machine

_CONNECT_SECONDS = 4
_IP_RECVERR = 11
_RESOLVE_SECONDS = 8


def describe(machine: Machine) -> Network:
    links = json.loads(machine.run("ip", "-json", "-4", "address", "show", "scope", "global", "up").checked())
    by_link = {
        link["ifname"]: [entry["local"] for entry in link.get("addr_info", []) if "local" in entry]
        for link in links
        if "ifname" in link
    }
    routes = json.loads(machine.run("ip", "-json", "-4", "route", "show", "default").checked() or "[]")
    defaults = [address for route in routes for address in by_link.get(route.get("dev"), [])]
    name = system.hostname(machine)
    resolved = machine.run("getent", "ahostsv4", name).stdout
    return Network(
        hostname=name,
        addresses=[address for addresses in by_link.values() for address in addresses],
        default_address=defaults[0] if defaults else None,
        resolves_to=list(dict.fromkeys(line.split()[0] for line in resolved.splitlines())),
        interfaces={name: addresses for name, addresses in by_link.items() if addresses},
    )


def blocked(targets: list[str]) -> dict[str, str]:
    """Try each `address:port`, and return those that a firewall or a missing route stops."""
    from concurrent.futures import ThreadPoolExecutor  # slow to import, and only preflight comes here

    with ThreadPoolExecutor(32) as pool:
        return {target: why for target, why in zip(targets, pool.map(_obstacle, targets)) if why}


def _obstacle(target: str) -> str | None:
    address, _, port = target.rpartition(":")
    with socket.socket() as connection:
        connection.setsockopt(socket.IPPROTO_IP, _IP_RECVERR, 1)
        connection.settimeout(_CONNECT_SECONDS)
        try:
            connection.connect((address, int(port)))
        except socket.timeout:
            return f"no answer in {_CONNECT_SECONDS} s"
        except OSError as error:
            if error.errno != errno.ECONNREFUSED:
                return os.strerror(error.errno or errno.EIO).lower()
            # Refusal by the host's TCP stack only means that nothing listens yet. A firewall's REJECT gives
            # the same errno, but comes as an ICMP message, which is left in the socket's error queue.
            try:
                connection.setblocking(False)
                connection.recvmsg(1, 512, socket.MSG_ERRQUEUE)
            except OSError:
                return None
            return "rejected by a firewall"
    return None


def interfaces(machine: Machine) -> list[Interface]:
    links = json.loads(machine.run("ip", "-json", "-details", "address", "show", "up").checked())
    found: dict[str, Interface] = {}
    for family in ("inet", "inet6"):  # getifaddrs() lists every IPv4 address first
        for link in links:
            for entry in link.get("addr_info", []):
                if entry.get("family") == family and "NO-CARRIER" not in link.get("flags", []):
                    kind = link.get("linkinfo", {}).get("info_kind")
                    found.setdefault(link["ifname"], Interface(link["ifname"], entry["local"], kind))
    return list(found.values())


def resolve(names: list[str]) -> dict[str, list[str]]:
    """A name that gets no answer in time is left out. The resolver has no deadline, so it runs in threads."""
    answers: dict[str, list[str]] = {}

    def look_up(name: str) -> None:
        try:
            found = socket.getaddrinfo(name, None, socket.AF_INET, socket.SOCK_STREAM)
            answers[name] = list(dict.fromkeys(str(entry[4][0]) for entry in found))
        except socket.gaierror:  # with no name server in reach, a name that is in no file fails as "try again"
            answers[name] = []

    threads = [threading.Thread(target=look_up, args=(name,), daemon=True) for name in names]
    deadline = time.monotonic() + _RESOLVE_SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return {name: answers[name] for name in names if name in answers}

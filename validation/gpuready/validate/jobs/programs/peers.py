"""Runs in a job across nodes, before it trains: send messages of many sizes from each node to each other.

A link whose MTU is too small drops large frames and says nothing, and a short training may happen to send none that
it drops. The batch script runs this with the command that starts its tasks. They find each other through srun.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

SIZES = (64, 600, 1100, 1300, 1420, 1900, 4000, 8900, 65000)  # around the MTUs of tunnels, Ethernet and jumbo frames
MESSAGE_SECONDS, CONNECT_SECONDS, START_SECONDS = 10, 5, 90
MARK = "GPUREADY-PEER "
MESSAGES_ARE_LOST = 75  # the exit status after which a training would only hang until its time limit


def acknowledge(connection: socket.socket) -> None:
    with contextlib.suppress(OSError), connection, connection.makefile("rb") as messages:
        while messages.readline():
            connection.sendall(b"\n")


def serve(listener: socket.socket) -> None:
    while True:
        threading.Thread(target=acknowledge, args=(listener.accept()[0],), daemon=True).start()


def arrives(peer: dict[str, Any], size: int) -> bool:
    try:
        with socket.create_connection((peer["name"], peer["port"]), CONNECT_SECONDS) as connection:
            connection.settimeout(MESSAGE_SECONDS)
            connection.sendall(bytes(size - 1) + b"\n")
            return bool(connection.recv(1))
    except OSError:
        return False


def size_that_is_lost(peer: dict[str, Any]) -> int | None:
    """A peer that gets no message at all is left to the training, whose failure is isolated."""
    for size in SIZES:
        if not arrives(peer, size):
            only_large_ones = size > SIZES[0] and arrives(peer, SIZES[0]) and not arrives(peer, size)
            return size if only_large_ones else None
    return None


def connection_error(host: str, port: int) -> str:
    try:
        socket.create_connection((host, port), CONNECT_SECONDS).close()
    except OSError as error:
        return error.strerror or str(error)
    return ""


def full_name_error(peer: dict[str, Any]) -> str:
    """Unless it is given --local-addr, torchrun has the ranks meet at the full name that a node has for itself."""
    if peer["full_name"] == peer["name"] or not arrives(peer, SIZES[0]):
        return ""
    return connection_error(peer["full_name"], peer["port"])


def tell(**fields: object) -> None:
    os.write(1, f"\n{MARK}{json.dumps(fields)}\n".encode())


def task() -> None:
    listener = socket.create_server(("", 0), backlog=128)
    threading.Thread(target=serve, args=(listener,), daemon=True).start()
    name = socket.gethostname()
    tell(name=name, full_name=socket.getfqdn(), port=listener.getsockname()[1], node=os.environ["SLURMD_NODENAME"])
    others = [peer for peer in json.loads(sys.stdin.readline()) if peer["node"] != os.environ["SLURMD_NODENAME"]]
    with ThreadPoolExecutor() as pool:
        sizes = list(pool.map(size_that_is_lost, others))
        errors = list(pool.map(full_name_error, others))
        refusals = list(pool.map(lambda peer: connection_error(peer["name"], peer["port"]), others))
    lost = {peer["node"]: size for peer, size in zip(others, sizes) if size}
    misnamed = {peer["node"]: error for peer, error in zip(others, errors) if error}
    closed = {peer["node"]: error for peer, error in zip(others, refusals) if error}
    tell(sender=name, lost=lost, misnamed=misnamed, closed=closed)
    sys.stdin.read()  # the others may still be sending


def hear(tasks: IO[str], number: int, other_lines: list[str]) -> list[dict[str, Any]]:
    """Return the next word of each task, or of those that had one before srun ended."""
    heard: list[dict[str, Any]] = []
    while len(heard) < number and (line := tasks.readline()):
        if MARK in line:
            heard.append(json.loads(line.partition(MARK)[2]))
        elif line.strip():
            other_lines.append(line.strip()[:300])
    return heard


def report(record: str, **fields: object) -> None:
    print(f"\nGPUREADY {json.dumps({'record': record, **fields})}", flush=True)


def lead(number: int, start_tasks: list[str]) -> int:
    pipe, said, status = subprocess.PIPE, list[str](), 0
    with subprocess.Popen(start_tasks, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True) as srun:
        assert srun.stdin
        assert srun.stdout
        deadline = threading.Timer(START_SECONDS, srun.kill)
        deadline.daemon = True
        deadline.start()
        peers = hear(srun.stdout, number, said)
        report("tasks", started=[peer["node"] for peer in peers], lines=said[:6])
        if len(peers) == number:
            print(json.dumps(peers), file=srun.stdin, flush=True)
            full_names = {peer["node"]: peer["full_name"] for peer in peers}
            for word in hear(srun.stdout, number, said):
                sender = word["sender"].partition(".")[0]
                for node, size in word["lost"].items():
                    report("lost", node=node, sender=sender, size=size)
                    status = MESSAGES_ARE_LOST
                for node, error in word["misnamed"].items():
                    report("misnamed", node=node, sender=sender, full_name=full_names[node], error=error)
                for node, error in word["closed"].items():
                    report("closed", node=node, sender=sender, error=error)
    return status


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(lead(int(sys.argv[1]), sys.argv[2:]))
    else:
        task()

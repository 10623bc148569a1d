"""The health check's and the Epilog's lines in the journal."""

from __future__ import annotations

import contextlib

from gpuready.probe.machine import Machine

_DAEMON, _WARNING, _NOTICE = 3 << 3, 4, 5


def log(machine: Machine, line: str, problem: bool = False, program: str = "gpuready-health") -> None:
    """The C library's syslog would wait for a journal that is stuck."""
    import socket  # slow to import, and most runs log nothing

    message = f"<{_DAEMON | (_WARNING if problem else _NOTICE)}>{program}: {' '.join(line.split())[:2000]}"
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as journal:
        journal.settimeout(0.1)
        journal.sendto(message.encode(errors="replace"), str(machine.path("/dev/log")))

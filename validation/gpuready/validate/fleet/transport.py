"""Run a command on a host, with standard input and a deadline, which testinfra's backends lack."""

from __future__ import annotations

import atexit
import functools
import logging
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import IO, TypeVar

from gpuready.common import bundle, remote
from gpuready.common.errors import HostError
from gpuready.probe.capture import TooMuch, capture
from gpuready.validate.fleet.sudo import Sudo

_log = logging.getLogger(__name__)

FAN_OUT = 64
KUBECTL_OPTIONS = ("namespace", "container", "context", "kubeconfig")
T = TypeVar("T")
R = TypeVar("R")
# By default sshd drops new connections at random while ten are logging in, as they are on a jump host. No command has
# been sent by then, so it is safe to try again.
_SHED = re.compile(r"(kex|ssh)_exchange_identification|Exceeded MaxStartups|closed by UNKNOWN port 65535")
_JUMP_FAILED = re.compile(r"open failed|Permission denied|Host key verification|Could not resolve|connect to host")
_PAUSES = (0.5, 1, 1, 2, 2, 4, 4)


class TransportError(HostError):
    """A host gave no answer. The message says why."""


@dataclass(frozen=True)
class Transport:
    prefix: tuple[str, ...] = ()  # the client's command line; empty for this machine
    through_shell: bool = False  # the far side takes one string
    python: str = "python3"
    queue_seconds: int = 0  # how long a command may wait to start
    sudo: bool = False  # the roles become root on this host, so the probe may too
    onward: tuple[str, ...] = ()  # a second client's command line, on the far side
    host: str = "localhost"  # for the log
    become: Sudo = field(default_factory=Sudo)  # on the far side. Beyond `onward`, sudo takes no password
    onward_as_root: bool = False

    @property
    def local(self) -> bool:
        return not self.prefix

    def with_sudo(self, become: Sudo, for_probe: bool = True) -> Transport:
        """On this machine, the probe becomes root only if the user has given a password for that."""
        allowed = not self.local or bool(become.password and os.geteuid())
        return replace(self, become=become, sudo=for_probe and allowed)

    def run(
        self,
        argv: list[str],
        stdin: str | IO[bytes],
        seconds: float,
        user: str | None = None,
        shielded: bool = False,
        log_as: str | None = None,
        python_as_root: bool = False,
    ) -> subprocess.CompletedProcess[str]:
        """A shielded command does not get the terminal's Ctrl-C. A stream must start with `preamble(user)`.

        The log gets neither standard input nor the client's options, as a ProxyCommand may hold a password.
        """
        where = f"{self.host} as {user}" if user else self.host
        command = log_as or shlex.join(argv).replace("\n", "\\n")
        _log.debug("%s: running: %s", where, command)
        began = time.monotonic()
        if isinstance(stdin, str):
            stdin = self.preamble("root" if python_as_root else user) + stdin
        try:
            done = self._run_with_retries(self._command_line(argv, user, python_as_root), stdin, seconds, shielded)
        except TransportError as error:
            _log.debug("%s: failed after %.2f s (%s): %s", where, time.monotonic() - began, error, command)
            raise
        _log.debug("%s: exit status %d after %.2f s: %s", where, done.returncode, time.monotonic() - began, command)
        return done

    def preamble(self, user: str | None) -> str:
        """Return what sudo is to read from standard input before a command of this user does."""
        uses_sudo = self.onward_as_root if self.onward else bool(user)
        return self.become.preamble if uses_sudo else ""

    def _command_line(self, argv: list[str], user: str | None, python_as_root: bool) -> list[str]:
        sudo = Sudo() if self.onward else self.become
        if python_as_root:
            argv = sudo.python_as_root(argv)
        elif user:
            argv = sudo.as_user(user, argv)
        far_side = [*self.onward, *argv]
        if self.onward_as_root:
            far_side = self.become.as_user("root", far_side)
        return [*self.prefix, shlex.join(far_side)] if self.through_shell else [*self.prefix, *far_side]

    def _run_with_retries(
        self, argv: list[str], stdin: str | IO[bytes], seconds: float, shielded: bool
    ) -> subprocess.CompletedProcess[str]:
        deadline = time.monotonic() + seconds + self.queue_seconds
        pauses = list(_PAUSES) if isinstance(stdin, str) else []  # a stream cannot be sent twice
        try:
            while True:
                done = _run(argv, stdin, deadline - time.monotonic(), shielded)
                if not _was_shed(done) or not pauses or pauses[0] * 2 > deadline - time.monotonic():
                    return done
                time.sleep(pauses.pop(0) * random.uniform(0.5, 1.5))
        except subprocess.TimeoutExpired:
            raise TransportError(f"no answer in {seconds:g} s") from None
        except (OSError, TooMuch) as error:
            raise TransportError(str(error)) from None

    def call(
        self,
        call: remote.RemoteCall[R],
        seconds: float,
        user: str | None = None,
        shielded: bool = False,
        as_root: bool = False,
    ) -> R:
        """Make the call on the host. `as_root` uses sudo where that is allowed."""
        # Another user may not be able to run the Python of our own environment.
        python = sys.executable if self.local and not user else self.python
        as_root = self.sudo and not user and as_root
        log_as = f"{python} -I - ({call.name}{', with sudo if allowed' if as_root else ''})"
        done = self.run([python, "-I", "-"], bundle.program(call, seconds), seconds, user, shielded, log_as, as_root)
        try:
            return call.result(done.stdout)
        except remote.NoReply:
            raise TransportError(_why_no_reply(done, python)) from None
        except HostError as error:
            raise TransportError(str(error)) from None


def _was_shed(done: subprocess.CompletedProcess[str]) -> bool:
    if done.returncode != 255 or done.stdout:
        return False
    return bool(_SHED.search(done.stderr)) and not _JUMP_FAILED.search(done.stderr)


def _why_no_reply(done: subprocess.CompletedProcess[str], python: str) -> str:
    if remote.REPLY_MARK in done.stdout:
        return "the answer was cut off or mixed with other output"
    if done.returncode == 127 and python in done.stderr:
        return f"Python is not installed, or not as {python}"
    lines = (done.stderr.strip() or done.stdout.strip()).splitlines()
    lines = [line for line in lines if not line.startswith("command terminated with")]  # kubectl's last word
    lines = [line for line in lines if "pam_slurm_adopt" in line] or lines
    lines = [line for line in lines if _JUMP_FAILED.search(line)] or lines  # ssh ends with a vaguer line
    return lines[-1][:300] if lines else f"exit status {done.returncode}"


def _run(argv: list[str], stdin: str | IO[bytes], seconds: float, shielded: bool) -> subprocess.CompletedProcess[str]:
    source, text = (subprocess.PIPE, stdin.encode(errors="replace")) if isinstance(stdin, str) else (stdin, b"")
    with subprocess.Popen(
        argv, stdin=source, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=shielded
    ) as process:
        try:
            stdout, stderr = capture(process, text, seconds)
        except BaseException:
            process.kill()
            raise
    return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)


def ssh(host: str, options: Iterable[str] = (), python: str = "python3") -> Transport:
    # ssh takes the first value of an option, so the user's come first.
    ours = ("BatchMode=yes", "ConnectTimeout=10", "ControlMaster=auto", "ControlPersist=30", _control_path())
    prefix = ("ssh", "-T", *options, *(f"-o{option}" for option in ours), "--", host)
    return Transport(prefix, through_shell=True, python=python, host=host)


def podman(container: str, user: str | None = None, python: str = "python3") -> Transport:
    options = [f"--user={user}"] if user else []
    return Transport(("podman", "exec", "-i", *options, "--", container), python=python, host=container)


def kubectl(pod: str, options: Mapping[str, str], client: Transport | None = None) -> Transport:
    """`client` reaches the machine that has kubectl, if that is another."""
    words = ("kubectl", "exec", "-i", *kubectl_flags(options), pod, "--")
    if client and not client.local:
        return Transport(client.prefix, client.through_shell, onward=words, host=pod)
    return Transport(words, host=pod)


def kubectl_flags(options: Mapping[str, str]) -> list[str]:
    return [f"--{name}={options[name]}" for name in KUBECTL_OPTIONS if options.get(name)]


@functools.cache
def _control_path() -> str:
    folder = tempfile.mkdtemp(prefix="gpuready-", dir="/tmp")  # a socket's path must be short
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return f"ControlPath={folder}/%C"


def in_parallel(work: Callable[[T], R], items: Iterable[T], at_once: int = FAN_OUT) -> list[R]:
    pool = ThreadPoolExecutor(at_once)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

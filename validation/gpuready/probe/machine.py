"""The probe's only way to the outside: files under a root folder, and tools with deadlines."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuready.common.errors import HostError
from gpuready.probe.capture import TooMuch, capture

TOOL_SECONDS = 45.0
# ssh and sudo give a short PATH.
_WRAPPERS = "/opt/gpuready/runtimes"  # on users' PATH, before the real container runtimes
_USUAL_FOLDERS = (
    "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin:/opt/rocm/bin:/opt/slurm/bin:/usr/lib/wsl/lib"
)


class Unreadable(HostError):
    """Evidence could not be read. The message is the reason."""


class Denied(Unreadable):
    """Evidence that root, on the machine itself, could read."""


@dataclass
class Output:
    tool: str
    status: int
    stdout: str
    stderr: str

    def complaint(self) -> str:
        said = " ".join((self.stderr.strip() or self.stdout).split())[:300]
        return f"{self.tool} exited with status {self.status}: {said}"

    def checked(self) -> str:
        if self.status:
            raise Unreadable(self.complaint())
        return self.stdout


class Machine:
    def __init__(self, sysroot: str = "/", tool_seconds: float = TOOL_SECONDS) -> None:
        self.root = Path(sysroot)
        self.live = self.root.resolve() == Path("/")
        self.tool_seconds = tool_seconds
        own_path = ":".join(folder for folder in os.environ.get("PATH", "").split(":") if folder != _WRAPPERS)
        self.search_path = own_path + (f":{_USUAL_FOLDERS}" if self.live else "")
        self.environment: dict[str, str] = {}
        self.notes: dict[str, Any] = {}  # what one part has read and a later one would have to read again
        self._stuck: str | None = None

    def path(self, path: str) -> Path:
        return self.root / path.lstrip("/")

    def read(self, path: str) -> str:
        # A probe reads thousands of small files, for which Path and a text stream cost more than the reading.
        with open(os.path.join(self.root, path.lstrip("/")), "rb", buffering=0) as file:
            text = file.read().decode(errors="replace")
        return text.replace("\r\n", "\n").replace("\r", "\n").strip()

    def optional(self, path: str) -> str | None:
        """Read a file that a healthy machine may lack, or refuse to show."""
        try:
            return self.read(path)
        except OSError:
            return None

    def kernel_release(self) -> str:
        return self.optional("/proc/sys/kernel/osrelease") or os.uname().release

    def architecture(self) -> str:
        return self.optional("/proc/sys/kernel/arch") or os.uname().machine  # the file came with Linux 6.1

    def head(self, path: str, size: int) -> bytes:
        """Read the start of a file that is costly to read whole, or nothing."""
        try:
            with open(self.path(path), "rb", buffering=0) as file:
                return file.read(size)
        except OSError:
            return b""

    def names(self, folder: str) -> list[str]:
        """List a folder. One that does not exist is empty; other errors are raised."""
        try:
            return sorted(os.listdir(self.path(folder)))
        except FileNotFoundError:
            return []

    def which(self, tool: str) -> str | None:
        return shutil.which(tool, path=self.search_path)

    def run(
        self, tool: str, *args: str, stdin: str = "", keep_fds: tuple[int, ...] = (), at_most: float | None = None
    ) -> Output:
        """Run a tool. One that passes its deadline is killed and, as it may not die, not waited for."""
        seconds = min(self.tool_seconds, at_most or self.tool_seconds)
        executable = self.which(tool)
        if not executable:
            raise Unreadable(f"{tool} is not on PATH")
        process = subprocess.Popen(
            [executable, *args],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, "LC_ALL": "C", "PATH": self.search_path, **self.environment},
            start_new_session=True,
            pass_fds=keep_fds,
        )
        try:
            stdout, stderr = capture(process, stdin.encode(errors="replace"), seconds)
        except (subprocess.TimeoutExpired, TooMuch) as error:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            why = error if isinstance(error, TooMuch) else f"gave no answer in {seconds:g} s"
            raise Unreadable(f"{tool} {why}") from None
        return Output(tool, process.returncode, stdout, stderr)

    def run_vendor(self, tool: str, *args: str) -> Output:
        """Run a GPU vendor's tool: one call at a time on this machine, and none after one got stuck."""
        executable = self.which(tool)
        if not executable:
            raise Unreadable(f"{tool} is not on PATH")
        if self._stuck:
            raise Unreadable(self._stuck)
        try:
            with self._turn(executable) as lock:
                return self.run(tool, *args, keep_fds=(lock,))
        except Unreadable as error:
            self._stuck = str(error)
            raise

    @contextlib.contextmanager
    def _turn(self, executable: str) -> Iterator[int]:
        # Locking the tool's own file writes nothing and works across users. The tool inherits the lock,
        # so a call that outlives its kill keeps later probes from piling onto a stuck driver.
        deadline = time.monotonic() + self.tool_seconds
        with open(executable, "rb") as file:
            while True:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if time.monotonic() > deadline:
                        name = os.path.basename(executable)
                        raise Unreadable(f"an earlier {name} call is still stuck") from None
                    time.sleep(0.05)
                except OSError:  # NFS cannot lock a file that is open for reading only
                    break
            yield file.fileno()

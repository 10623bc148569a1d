"""Read what a process prints, within a deadline and a size."""

from __future__ import annotations

import os
import select
import selectors
import subprocess
import time

LIMIT_MIB = 32  # of a tool's output, of a host's answer, and of a saved snapshot. Real ones are under 1


class TooMuch(Exception):
    pass


def capture(process: subprocess.Popen[bytes], stdin: bytes, seconds: float) -> tuple[str, str]:
    """Do as `communicate` does. On TimeoutExpired and TooMuch, it is for the caller to end the process."""
    assert process.stdout
    assert process.stderr
    deadline, unsent = time.monotonic() + seconds, memoryview(stdin)
    said = {process.stdout.fileno(): bytearray(), process.stderr.fileno(): bytearray()}
    try:
        with selectors.PollSelector() as waiting:  # unlike epoll, it costs no descriptor
            for descriptor in said:
                waiting.register(descriptor, selectors.EVENT_READ)
            if process.stdin:
                waiting.register(process.stdin, selectors.EVENT_WRITE)
            while waiting.get_map():
                if (left := deadline - time.monotonic()) <= 0:
                    raise subprocess.TimeoutExpired(process.args, seconds)
                for key, _ in waiting.select(left):
                    if process.stdin and key.fileobj is process.stdin:
                        if not (unsent := _send(key.fd, unsent)):
                            waiting.unregister(process.stdin)
                            process.stdin.close()
                    elif chunk := os.read(key.fd, 1 << 16):
                        said[key.fd] += chunk
                    else:
                        waiting.unregister(key.fd)
                if sum(map(len, said.values())) > LIMIT_MIB << 20:
                    raise TooMuch(f"printed more than {LIMIT_MIB} MiB")
        process.wait(max(deadline - time.monotonic(), 0.1))
    finally:
        for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
            pipe.close()
    # A lone carriage return stays, or people's text that a tool quotes could start a line of the tool's own.
    out, err = (data.decode("utf-8", "replace").replace("\r\n", "\n") for data in said.values())
    return out, err


def _send(descriptor: int, unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(descriptor, unsent[: select.PIPE_BUF]) :]
    except BrokenPipeError:  # it does not want the rest
        return unsent[:0]

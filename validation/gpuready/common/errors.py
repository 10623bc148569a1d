"""Errors that are shown as a message, with no traceback."""

from __future__ import annotations

from collections.abc import Iterable


class GpureadyError(Exception):
    """What the command line, pytest and the action plugins show as a message."""


class InputError(GpureadyError):
    """Wrong usage or input. The message names the cause and, where there is one, the fix."""


class HostError(GpureadyError):
    """A host, or a tool or service on it, failed at what was rightly asked. The message quotes what it said."""


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.7) -> str:
    """Return " Did you mean X?" for the closest known word in any case, or nothing."""
    import difflib  # every probe and health check imports this module, and none suggests anything

    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=cutoff)
    return f" Did you mean {spellings[close[0]]}?" if close else ""

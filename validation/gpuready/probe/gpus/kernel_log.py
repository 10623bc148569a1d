"""The GPU drivers' events in the kernel log."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Iterable, Iterator

from gpuready.common.snapshot import Snapshot
from gpuready.common.snapshot.condition import Condition, Event
from gpuready.probe import pci, pcie, system
from gpuready.probe.machine import Denied, Machine, Unreadable

Line = tuple["float | None", str]  # seconds since boot, and the message
# The kernel's first line, "Linux version", shows that the journal has not been rotated since.
_WORDS = r"NVRM|SXid|amdgpu|nvidia|fallen off|Loading of|unsigned module|DPC: containment|Linux version"
_WORTH_READING = re.compile(_WORDS)
# What dmesg, with any options, the journal or /dev/kmsg puts before a message.
_PREFIX = re.compile(
    r"\s*(?:\w+ *:\w+ *: )?(?:\[ *(\d+\.\d+)\] ?|\[\w{3} [^\]]*\] |\d{4}-\S+ |\d+,\d+,\d+,[^;]*;)?(?:\S+ kernel: )?"
    r"(?:\[ *[TC]\d+\] )?"  # the thread or the CPU that wrote it
)
_ADDRESS = r"(?P<address>(?:[0-9a-fA-F]{4,8}:)?[0-9a-fA-F]{2}:[0-9a-fA-F]{2})"
# Each must match at the start of a message, as the log also quotes names that users choose.
_XID = re.compile(rf"NVRM: Xid \((?:PCI:)?{_ADDRESS}[^)]*\): (?P<code>\d+),")
_SXID = re.compile(rf"nvidia-nvswitch\d+: SXid \(PCI:{_ADDRESS}[^)]*\): (?P<code>\d+), (?P<severity>Fatal|Non-fatal)")
_NAMES_A_GPU = re.compile(rf"NVRM: (?:The NVIDIA )?GPU (?:at )?(?:PCI:)?{_ADDRESS}")
_AMDGPU = re.compile(rf"(?:amdgpu|kfd kfd: amdgpu|\[drm[^ ]* \[amdgpu\]\])[ :] ?(?:probe of )?(?:{_ADDRESS}\.\d)?")
_AMD_CODES = {
    "bad-page-limit": r"[Ss]aved bad pages \d+ reaches threshold|RAS records:\d+ exceed threshold",
    "uncorrectable": r"\b[1-9]\d* (?:new )?uncorrectable hardware errors detected|[Uu]ncorrectable hardware error ?\(",
    "deferred": r"\b[1-9]\d* (?:new )?deferred hardware errors detected|[Pp]oison is created",
    "correctable": r"\b[1-9]\d* (?:new )?correctable hardware errors detected",
    # A record is logged for corrected errors too. Bit 61 of its status marks the others.
    "bank-uncorrected": r"(?:aca entry|ACA)\[[\d/]+\]\.STATUS=0x[abef][0-9a-f]{15}",
    "bank-record": r"Accelerator Check Architecture events logged",
    "overheated": r"\((?:SW|aka) CTF\) detected",
    "poison-consumed": r"[Pp]oison is consumed|RAS poison consumption",
    "off-the-bus": r"device lost from bus",
    "reset-failed": r"GPU reset(?:\(\d+\))? failed|(?:ASIC|Mode\d|mode\d) reset failed",
    "probe-failed": r"Fatal error during GPU init|[hs]w_init of IP block .* failed|probe .*failed with error -\d",
    "reset": r"GPU reset begin",
    "queue-stuck": r"qcm fence wait loop timeout|[Qq]ueue preemption (?:failed|time ?out)|Failed to evict",
    "throttled": r"GPU is throttled|thermal throttling temperature reached",
    "pcie-error": r"PCIe Bus Error: severity=Uncorrect|PCI error: detected callback",
    "page-fault": r"page fault \(",
    "oversubscribed": r"Runlist is getting oversubscribed",
}
_AMD_EVENT = "|".join(f"({pattern})" for pattern in _AMD_CODES.values())  # slow to compile, so not before it is used
_OTHERS = (
    ("nvidia", "adapter-failed", re.compile(rf"NVRM: GPU {_ADDRESS}\.\d: RmInitAdapter failed")),
    ("nvidia", "pcie-error", re.compile(rf"nvidia {_ADDRESS}\.\d: (?:AER: )?PCIe Bus Error: severity=Uncorrect")),
    ("kernel", "contained", re.compile(rf"pcieport {_ADDRESS}\.\d: DPC: containment event")),
    ("nvidia", "peermem", re.compile(r"nvidia-peermem .* ERROR detected invalid context")),
    ("kernel", "module-rejected", re.compile(r"Loading of .*module.* is rejected|Lockdown: .*unsigned module load")),
)
# Of the first register of an Xid 74, as NVIDIA's catalogue has them.
_HARMLESS_BITS, _SECONDARY_BITS = 1 << 0 | 1 << 23 | 1 << 30, 1 << 1 | 1 << 20
_JOURNAL_OPTIONS = ("--dmesg", "--boot", "--quiet", "--no-pager", "--output=short-monotonic")
_BOOT_SECONDS = 30  # a log that starts within these has lost nothing that a GPU driver said


def read(machine: Machine, snapshot: Snapshot, condition: Condition) -> None:
    """dmesg is cheap. The journal is asked only for what dmesg refuses, or has already overwritten."""
    if snapshot.foreign_kernel:
        raise Denied(f"the GPUs' driver does not write to {snapshot.foreign_kernel}'s log")
    start, lines, refusal = float("inf"), [], None
    try:
        text = _dmesg(machine)
        first = re.search(r"^\[ *(\d+\.\d+)\]", text, re.MULTILINE)
        if first:
            start = float(first[1])
        elif text.strip():  # it has no times, and is taken to be whole
            start = 0.0
        else:  # an emptied log reaches back no way at all
            start = condition.uptime or 0.0
        lines = list(messages(text))
    except Unreadable as error:
        refusal = error
    if start > _BOOT_SECONDS and (earlier := [line for line in _journal(machine) if (line[0] or 0) < start]):
        start = min((seconds for seconds, _ in earlier if seconds is not None), default=start)
        lines = earlier + lines
    elif refusal:
        raise refusal
    found = events(lines, condition.uptime)
    condition.events = [e for e in found if e.code != "contained" or _above_a_gpu(machine, snapshot, e.pci_address)]
    if start > _BOOT_SECONDS:
        condition.log_seconds = max(0.0, (condition.uptime or start) - start)


def events_since(machine: Machine, start: float) -> list[Event]:
    """`start` is a time of day. Only the journal has those: dmesg's own clock drifts from the system's."""
    if system.has_systemd(machine):
        with contextlib.suppress(Unreadable):
            if machine.run("journalctl", *_JOURNAL_OPTIONS, "--lines=1").stdout.strip():  # it gets the kernel's log
                shown = machine.run("journalctl", *_JOURNAL_OPTIONS, f"--since=@{start:.0f}", f"--grep={_WORDS}")
                if not (shown.status and shown.stderr.strip()):  # its status is also 1 if nothing matches
                    return events(messages(shown.stdout), None)
    since_boot = float(machine.read("/proc/uptime").split()[0]) - (time.time() - start)
    lines = messages(_dmesg(machine))
    return events(((seconds, text) for seconds, text in lines if seconds is not None and seconds >= since_boot), None)


def _above_a_gpu(machine: Machine, snapshot: Snapshot, port: str | None) -> bool:
    """A port also contains an error when a disk is pulled. Events keep no function's number."""
    chains = (pcie.chain_to(machine, f"{pci.DEVICES}/{gpu.pci_address}") for gpu in snapshot.gpus or [])
    return any(f"{address[:-1]}0" == port for chain in chains for address in chain)


def _dmesg(machine: Machine) -> str:
    if not machine.which("dmesg"):
        raise Denied("dmesg is not on PATH")  # as in a container
    output = machine.run("dmesg")
    if output.status and re.search("not permitted|Permission denied|not implemented", output.stderr):
        raise Denied(output.complaint())
    return output.checked()


def _journal(machine: Machine) -> list[Line]:
    """It shows nothing to a user who may not read it, and to any other at least the driver's greeting."""
    if system.has_systemd(machine):
        with contextlib.suppress(Unreadable):
            return list(messages(machine.run("journalctl", *_JOURNAL_OPTIONS, f"--grep={_WORDS}").stdout))
    return []


def messages(text: str) -> Iterator[Line]:
    whole = re.sub(r"\n[ \t]+", " ", text)  # a message's later lines are indented
    for line in filter(_WORTH_READING.search, whole.split("\n")):
        prefix = _PREFIX.match(line)
        assert prefix, "every part of it is optional"
        yield float(prefix[1]) if prefix[1] else None, line[prefix.end() :].strip()


def events(lines: Iterable[Line], uptime: float | None) -> list[Event]:
    found: dict[tuple[object, ...], Event] = {}
    named = None
    for seconds, message in lines:
        if gpu := _NAMES_A_GPU.match(message):
            named = _address(gpu)
        if event := _event(message, named):
            key = event.source, event.code, event.pci_address, event.fatal, event.secondary
            event.count += found[key].count if key in found else 0
            event.age = None if seconds is None or uptime is None else round(max(0.0, uptime - seconds), 1)
            event.line = message[:300]
            found[key] = event
    return list(found.values())


def _address(found: re.Match[str]) -> str | None:
    text = found.groupdict().get("address")
    return pci.address(f"{text}.0") if text else None


def _event(message: str, named: str | None) -> Event | None:
    """`named` is the GPU that the driver last spoke of: it may take three lines to say that one is gone."""
    if found := _XID.match(message):
        event = Event("xid", found["code"], _address(found), _severity(int(found["code"]), message))
        bits = _nvlink_bits(message) if event.code == "74" else 0
        if bits and not bits & ~(_HARMLESS_BITS | _SECONDARY_BITS):
            event.fatal, event.secondary = False, bool(bits & _SECONDARY_BITS)
        return event
    if found := _SXID.match(message):
        return Event("sxid", found["code"], _address(found), found["severity"] == "Fatal")
    if message.startswith("NVRM:") and re.search(r"(?:GPU has|has|NVRM:) fallen off the bus", message):
        return Event("nvidia", "off-the-bus", named)
    if found := _AMDGPU.match(message):
        # A page fault's lines end with the name of the program.
        kind = re.search(_AMD_EVENT, re.split(r"(?:for|in) process |Process ", message)[0])
        return Event("amdgpu", list(_AMD_CODES)[(kind.lastindex or 0) - 1], _address(found)) if kind else None
    for source, code, pattern in _OTHERS:
        if found := pattern.match(message):
            return Event(source, code, _address(found))
    return None


def _nvlink_bits(message: str) -> int:
    """Return the first register, if no other reports anything."""
    found = re.search(r"link \d+ ?\((0x[0-9a-fA-F]+)(?:, 0x0+)*\)$", message)
    return int(found[1], 16) if found else 0


def _severity(code: int, message: str) -> bool | None:
    if code == 154:  # "GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)"
        return bool(re.search(r" to 0x\w+ \([^)]*(Reset|Reboot)[^)]*\)$", message))
    words = re.findall(r"\s(Fatal|Nonfatal)\s+XC\d", message) if 144 <= code <= 150 else []
    return words[-1] == "Fatal" if words else None

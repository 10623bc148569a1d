"""What the health check is told, what it sees, and what it keeps between runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Optional

from gpuready.checks.model import UNTIL_REBOOT

REASON = "gpuready health:"
CONFIG = "/etc/gpuready/health.json"
RECORD = "/etc/gpuready/hardware.json"
RESULT, MEMORY, PAUSE = (f"/var/lib/gpuready/health-{name}" for name in ("result.json", "memory.json", "pause"))
HISTORY = "/var/lib/gpuready/health-history.log"
SPARE_MEMORY = "/run/gpuready-health/memory.json"  # while the disk is full or read-only
SCHEMA = 1


@dataclass
class HealthConfig:
    node: str
    drain: Optional[bool]  # None drains only for the faults that are beyond doubt
    confirm_seconds: int
    settle_seconds: int
    max_drained_percent: int
    max_reboots: int = 0  # in a week
    schema: int = SCHEMA

    @property
    def only_reports(self) -> bool:
        return self.drain is False


@dataclass(frozen=True)
class Limits:
    """Seconds. Slurm kills the program at 60."""

    run: float = 55
    observation: float = 38
    look_before_job: float = 2
    vendor_tool: float = 25
    other_tool: float = 5
    second_observation_after: float = 2
    turn: float = 6  # waiting for other nodes that want to drain


AT_START = Limits(run=12, observation=8)  # slurmd takes no job until the program has ended


@dataclass
class HealthFault:
    """A result that calls for a drain."""

    check: str
    subject: Optional[str]
    message: str
    until: str  # UNTIL_MENDED or UNTIL_REBOOT
    stuck: bool = False  # a tool gave no answer, which once or twice may be load
    logged: Optional[float] = None  # when, in seconds since boot, if it rests on the kernel's log alone
    evidence: list[str] = field(default_factory=list)

    @property
    def beyond_doubt(self) -> bool:
        """Say whether the hardware itself has failed, which does not pass."""
        return self.until == UNTIL_REBOOT and not self.stuck

    @property
    def key(self) -> str:
        return f"{self.check} {self.subject} {self.until} {self.stuck}"


@dataclass
class HealthObservation:
    """One pass of the checks."""

    faults: list[HealthFault] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)  # checks with a failure, whether or not it calls for a drain
    inconclusive: list[str] = field(default_factory=list)  # checks that could not tell
    next_kernel_lacks_driver: bool = False


@dataclass
class RunContext:
    boot: str  # the kernel's boot id
    uptime: float
    starting: bool = False  # slurmd may not have registered yet
    paused: bool = False  # a driver role is at work under our drain


@dataclass
class FaultSighting:
    since: float  # uptime
    looks: int


@dataclass
class Drain:
    reasons: list[str]  # the latest last. An earlier one stands if the controller did not get the latest
    checks: list[str]
    until: str
    boot: str
    slurmd_start: str  # the last one known in that boot
    landed: bool = False  # the controller is known to have taken it
    reboot_tried: bool = False  # by us, under this drain


@dataclass
class HealthState:
    boot: str = ""
    sightings: dict[str, FaultSighting] = field(default_factory=dict)
    drain: Optional[Drain] = None
    clean_since: Optional[float] = None
    logged: float = -1  # the time of the last event that was seen under our drain
    pardoned: float = -1  # an admin has resumed the node in spite of the events up to this time
    claimed: bool = False  # our claim may be in the node's comment
    reboots: list[float] = field(default_factory=list)  # when we last rebooted the node, by the clock
    schema: int = SCHEMA

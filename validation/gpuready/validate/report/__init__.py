"""The verdict, and its JSON form."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from datetime import datetime, timezone
from typing import Any

from gpuready import __version__
from gpuready.checks.model import PASS, Figure, Result

SCHEMA = 1
LEFT_OUT_REASON = "left out by a filter"
_IN_JSON = [each.name for each in fields(Result) if each.name not in ("not_checked", "see", "drain")]


@dataclass
class Link:
    """One of the fabric's ports, as burn-in measured it."""

    host: str
    port: str
    rail: int
    gbps: float | None  # None if it is down, or was not measured
    least_gbps: float


@dataclass
class Report:
    level: str
    hosts: list[str]
    simulated_hosts: list[str]
    results: list[Result]
    left_out: list[tuple[str, str]] = field(default_factory=list)  # the checks and hosts that a filter removed
    strict: bool = False
    measurements: list[Figure] = field(default_factory=list)
    generated_at: str = field(default_factory=lambda: f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%SZ}")
    version: str = __version__
    controllers: list[str] = field(default_factory=list)  # the hosts whose faults all nodes feel
    links: list[Link] = field(default_factory=list)

    @property
    def filtered(self) -> bool:
        return bool(self.left_out)

    @property
    def not_checked(self) -> list[Result]:
        return [result for result in self.results if result.not_checked]

    @property
    def ready(self) -> bool:
        if any(result.blocks for result in self.results) or (
            self.strict and any(not result.waived for result in self.not_checked)
        ):
            return False
        return any(result.status == PASS for result in self.results)  # never without evidence

    @property
    def blocked(self) -> list[str]:
        return list(dict.fromkeys(result.host or "cluster" for result in self.results if result.blocks))

    @property
    def why_unproved(self) -> str:
        """Say why a run in which nothing failed is not ready."""
        if self.strict and any(not result.waived for result in self.not_checked):
            return "some checks could not be made, and the mode is strict"
        return "nothing was proved"

    def about(self) -> dict[str, Any]:
        return {
            "verdict": "ready" if self.ready else "not-ready",
            "level": self.level,
            "simulated": bool(self.simulated_hosts),
            "filtered": self.filtered,
            "strict": self.strict,
            "generated_at": self.generated_at,
            "gpuready_version": self.version,
        }

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            **self.about(),
            "hosts": self.hosts,
            "controllers": self.controllers,
            "not_checked": [{"check": r.check, "host": r.host, "reason": r.message} for r in self.not_checked]
            + [{"check": check, "host": host, "reason": LEFT_OUT_REASON} for check, host in self.left_out],
            "results": [{name: getattr(r, name) for name in _IN_JSON} for r in self.results],
            "measurements": [dict(vars(figure)) for figure in self.measurements],
            "links": [dict(vars(link)) for link in self.links],
        }

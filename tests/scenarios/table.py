"""Read molecule/scenarios.yml."""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

import yaml

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Scenario:
    name: str
    minutes: float
    shared: bool = False
    ci: Literal["always", "when changed", "never"] = "when changed"
    test_all: bool = True


@dataclass(frozen=True)
class Table:
    budget_minutes: float
    setup_minutes: float
    scenarios: dict[str, Scenario]
    paths: dict[str, list[str]]

    def concerned_by(self, path: str) -> list[str]:
        for name in self.scenarios:
            if path.startswith(f"molecule/{name}/"):
                return [name]
        for pattern, names in self.paths.items():
            if fnmatchcase(path, pattern):
                return names
        return []


def load() -> Table:
    data = yaml.safe_load((ROOT / "molecule/scenarios.yml").read_text())
    scenarios = {name: Scenario(name, **fields) for name, fields in data.pop("scenarios").items()}
    return Table(scenarios=scenarios, **data)

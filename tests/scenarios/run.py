"""Run molecule scenarios. Those that can share a lab get one that is converged once."""

from __future__ import annotations

import argparse
import subprocess
import sys
import time
from dataclasses import dataclass

from tests.scenarios import lab_state
from tests.scenarios.table import ROOT, Scenario, load

FOLDER = ROOT / ".lab-gpuready-test"


@dataclass
class Outcome:
    name: str
    seconds: float
    problem: str = ""


def molecule(action: str, scenario: str) -> bool:
    argv = ["molecule", action, "--scenario-name", scenario]
    return subprocess.run(argv, cwd=ROOT, stdin=subprocess.DEVNULL, check=False).returncode == 0


def converge(reuse: bool) -> Outcome:
    started = time.monotonic()
    # `reset` forgets that the lab was created, so that `converge` starts it if it is not up.
    done = molecule("reset" if reuse else "destroy", "default") and molecule("converge", "default")
    return Outcome("the shared lab", time.monotonic() - started, "" if done else "did not converge")


def run_shared(names: list[str], keep: bool) -> list[Outcome]:
    outcomes: list[Outcome] = []
    as_converged: set[str] | None = None
    for name in names:
        if as_converged is None:
            outcomes.append(converge(reuse=keep and not outcomes))
            if outcomes[-1].problem:
                return outcomes + [Outcome(rest, 0, "was not run") for rest in names[names.index(name) :]]
            as_converged = lab_state.read(FOLDER)
        started = time.monotonic()
        problems = [] if molecule("verify", name) else ["failed"]
        if differences := lab_state.differences(as_converged, lab_state.read(FOLDER)):
            problems.append("\n    ".join(["did not leave the lab as it found it:", *differences]))
            as_converged = None  # the next scenario gets a new lab, so that it fails only for its own faults
        outcomes.append(Outcome(name, time.monotonic() - started, ", and ".join(problems)))
    return outcomes


def run_alone(name: str) -> Outcome:
    started = time.monotonic()
    passed = molecule("test", name)
    return Outcome(name, time.monotonic() - started, "" if passed else "failed")


def run(scenarios: list[Scenario], keep: bool) -> list[Outcome]:
    outcomes = run_shared([scenario.name for scenario in scenarios if scenario.shared], keep)
    return outcomes + [run_alone(scenario.name) for scenario in scenarios if not scenario.shared]


def main(argv: list[str]) -> int:
    table = load()
    parser = argparse.ArgumentParser(prog="scripts/scenarios", description=__doc__)
    parser.add_argument("--keep", action="store_true", help="use the shared lab if it is up, and leave it up")
    parser.add_argument("names", nargs="+", choices=["all", *table.scenarios], metavar="NAME", help="or `all`")
    arguments = parser.parse_args(argv)
    everything = "all" in arguments.names
    scenarios = [s for s in table.scenarios.values() if s.name in arguments.names or (everything and s.test_all)]
    if arguments.keep and (alone := [scenario.name for scenario in scenarios if not scenario.shared]):
        parser.error(f"--keep is for the shared lab, and these start their own: {' '.join(alone)}")
    try:
        outcomes = run(scenarios, arguments.keep)
    finally:
        if not arguments.keep:  # the scenarios share images, which go with the last lab
            subprocess.run(["gpuready", "lab", "down", "--name", "gpuready-test"], cwd=ROOT, check=False)
    for outcome in outcomes:
        print(f"{outcome.seconds / 60:5.1f} min  {outcome.name} {outcome.problem or 'passed'}")
    return 1 if any(outcome.problem for outcome in outcomes) else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Add a package repository."""

from __future__ import annotations

from typing import Any

from gpuready.actions.base import Result
from gpuready.actions.steps import StepsAction
from gpuready.node import steps

DOCUMENTATION = """
name: repository
short_description: Add a package repository
description:
  - Verifies the signing key, limits what the repository may supply, and only then writes its source.
options:
  steps:
    description: The steps that add repositories, as the role's plan gives them.
    type: list
    elements: dict
    required: true
  files:
    description: Files to write afterwards, in the form that C(gpuready.cluster.files) takes.
    type: list
    elements: dict
    required: true
"""


class ActionModule(StepsAction):
    def act(self, **arguments: Any) -> Result:
        fetched = self.take_steps(steps.load(arguments["steps"]))
        written = self.write_files(arguments["files"]) if arguments["files"] else {}
        if not fetched or written.get("failed"):
            return written
        return {**written, "changed": True, "diff": [{"prepared": "\n".join(fetched)}, *written.get("diff", [])]}

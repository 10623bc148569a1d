"""Ansible imports our plugins once, and then forks a worker for each task on each host.

What is worked out here, all workers have. Anything else that is cached is worked out anew by each, and lost.
"""

from __future__ import annotations

import contextlib
import gc
import os

from ansible.template import Templar, trust_as_template

from gpuready.common import bundle, serde
from gpuready.common.errors import InputError
from gpuready.common.snapshot import Snapshot
from gpuready.inventory import variables
from gpuready.plan.model import Cluster, catalogue, one_file


def for_workers() -> None:
    variables.defaults()
    catalogue.of({"gpuready_catalogue": {}})
    bundle.preload()
    serde.preload(Snapshot)
    serde.preload(Cluster)
    with contextlib.suppress(InputError, OSError):  # the role that needs the command reports it
        one_file.content_id()
    # Ansible builds Jinja's lexer, and loads its filters and tests, at their first use.
    Templar().template(trust_as_template("{{ 1 | default(1) is defined }}"))
    # A worker that looked for garbage among all that it inherits would copy most of Ansible's memory to do so.
    os.register_at_fork(after_in_child=gc.freeze)

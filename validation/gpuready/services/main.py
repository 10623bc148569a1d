"""The command line of the zipapp that stays on hosts."""

from __future__ import annotations

import gc
import sys

from gpuready.common.errors import GpureadyError


def main() -> int:
    """Each program is imported only when it is asked for, as the health check starts every few minutes."""
    if sys.argv[1:] == ["health"]:
        gc.disable()  # it ends within a minute, and makes many objects and little garbage
        from gpuready.services.health import program

        gc.freeze()  # or Python would search all the modules for garbage on its way out
        return program.main()
    if sys.argv[1:] == ["before-job"]:
        from gpuready.services.health import before_job

        return before_job.main()
    if sys.argv[1:] == ["metrics"]:
        from gpuready.services.metrics import service

        return service.main()
    if sys.argv[1:2] == ["power"]:
        from gpuready.services.power import program as power

        return power.main(sys.argv[2:])
    if sys.argv[1:] == ["backup"]:
        from gpuready.node.backup import take

        return take.main()
    from gpuready.node.drivers import boot
    from gpuready.probe.machine import Machine

    commands = {"load-driver": boot.load_driver, "partition-gpus": boot.partition_gpus}
    if len(sys.argv) != 2 or sys.argv[1] not in commands:
        print(f"usage: gpuready.pyz {'|'.join(commands)}|backup|health|before-job|metrics|power", file=sys.stderr)
        return 2
    try:
        machine = Machine(tool_seconds=boot.TOOL_SECONDS)
        commands[sys.argv[1]](machine, boot.read_config(machine))
    except (GpureadyError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0

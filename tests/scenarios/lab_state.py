"""What a scenario must leave on the shared lab as it found it."""

from __future__ import annotations

import hashlib
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

_ON_EVERY_NODE = r"""
find /etc/{slurm,gpuready,munge,enroot,pam.d,security,profile.d,ssh,sudoers.d,systemd,apt,exports.d} \
    /etc/{hosts,fstab,exports,ld.so.preload} /usr/local/{bin,sbin} /opt/gpuready/{modulefiles,images} \
    ! -name '*~' ! -name '*.before-gpuready*' \
    \( -type l -printf 'link %p -> %l\n' -o -type f -exec md5sum {} + \) 2>/dev/null
ls /var/lib/gpuready-lab/faults 2>/dev/null | sed 's/^/staged fault /'
apt-mark showhold 2>/dev/null | sed 's/^/held package /'
ip -brief link | awk '{sub(/@.*/, "", $1); print "interface", $1}'
for unit in munge slurmd slurmctld slurmdbd chrony ssh; do echo "unit $unit $(systemctl is-active $unit)"; done
"""
# Slurm takes a moment to clear a job that has ended, and to hear from a node that has been resumed.
_ON_THE_CONTROLLER = r"""
for _ in $(seq 40); do
    [ "$(sinfo -ah -o %T)" = idle ] && break
    sleep 0.5
done
sinfo -ahN -o 'node %N in partition %P: %T %G %f'
sinfo -hR -o 'reason of %N: %E'
squeue -ah -o 'job %i %j of %u: %T'
scontrol -o show reservations
"""


def _run(folder: Path, node: str, script: str) -> list[str]:
    argv = ["ssh", "-F", str(folder / "ssh_config"), f"root@{node}", "timeout 120 bash"]
    done = subprocess.run(argv, input=script, capture_output=True, text=True, check=False)
    return [f"{node}: {line}" for line in (done.stdout + done.stderr).splitlines()]


def read(folder: Path) -> set[str]:
    """Return a line for each fact of the lab whose inventory is in this directory."""
    inventory = folder / "inventory.yml"
    facts = set(_run(folder, "ctl", _ON_THE_CONTROLLER))
    nodes = yaml.safe_load(inventory.read_text())["all"]["hosts"]
    with ThreadPoolExecutor() as pool:
        facts.update(*pool.map(lambda node: _run(folder, node, _ON_EVERY_NODE), nodes))
    for path in (inventory, *folder.glob("*_vars/**/*"), folder / ".gpuready/secrets/munge.key"):
        if path.is_file():
            facts.add(f"inventory: {hashlib.sha256(path.read_bytes()).hexdigest()[:12]} {path.relative_to(folder)}")
    return facts


def differences(before: set[str], after: set[str]) -> list[str]:
    return [f"- {fact}" for fact in sorted(before - after)] + [f"+ {fact}" for fact in sorted(after - before)]

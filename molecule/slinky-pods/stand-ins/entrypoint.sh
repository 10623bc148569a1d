#!/usr/bin/env bash
# In place of the entry point of Slinky's images. It runs slurmctld if given no arguments, and otherwise slurmd.
set -euo pipefail
install -o slurm -m 600 /etc/slinky/slurm.key /etc/slurm
install -d -o slurm /var/spool/slurmctld /var/spool/slurmd /run/slurm /run/slurmctld
printf 'export APPTAINER_BIND=/sw PATH=%s:$PATH\n' /sw/gpuready/envs/pytorch-*/bin >/etc/profile.d/pytorch.sh

mount --bind /var/lib/gpuready-lab/proc/driver /proc/driver  # runc allows no volume under /proc
if [[ -e /dev/nvidiactl ]]; then  # what AutoDetect=nvidia reads, and the lab does not simulate
    cp -a /proc/driver /run/driver
    mount --bind /run/driver /proc/driver
    mount -t tmpfs -o mode=755 tmpfs /sys/bus/pci/drivers
    nvidia-smi -q -x | python3 -c '
import pathlib, sys, xml.etree.ElementTree as xml
for gpu in xml.parse(sys.stdin).findall("gpu"):
    address, model, minor = gpu.get("id")[4:].lower(), gpu.findtext("product_name"), gpu.findtext("minor_number")
    for path, text in (
        (f"/proc/driver/nvidia/gpus/{address}/information", f"Model: \t{model}\nDevice Minor: \t{minor}\n"),
        (f"/sys/bus/pci/drivers/nvidia/{address}/local_cpulist", open("/sys/devices/system/cpu/online").read()),
    ):
        pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
        pathlib.Path(path).write_text(text)'
fi

trap exit TERM
if (($#)); then
    slurmd -D "$@" &
else
    cp /etc/slinky/*.conf /etc/slurm
    runuser -u slurm -- slurmctld -D &
fi
wait

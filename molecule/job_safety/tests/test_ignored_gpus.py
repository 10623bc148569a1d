"""A GPU that is taken out of Slurm is closed to jobs, and the node stays in service."""

import json

import yaml

# The simulator's device answers ENXIO where the job may open it.
OPEN_GPUS = (
    """sh -c 'for gpu in /dev/nvidia[01]; do cat $gpu 2>&1 | grep -q "No such device" && echo $gpu; done; true'"""
)


def test_no_job_opens_an_ignored_gpu_and_slurmd_outlives_it(lab, slurm):
    kept, ignored = json.loads((lab.state / "hardware/nv2.json").read_text())["devices"]
    inventory, path = yaml.safe_load(lab.inventory.read_text()), lab.folder / "ignoring.yml"
    inventory["all"]["hosts"]["nv2"].update(gpuready_ignore_gpus=[ignored["pci_address"]], gpuready_expect={"gpus": 1})
    path.write_text(yaml.safe_dump(inventory))
    slurm.play(inventory=path)
    own = kept["device_files"]
    for command, opened in (("srun", []), ("srun --gres=gpu:1", own), ("srun --exclusive --gres=gpu:1", own)):
        assert lab.sh("ctl", f"{command} -w nv2 -I30 {OPEN_GPUS}", "researcher").split() == opened
    whole_node = (
        f"sbatch -Q --wait --exclusive -w nv2 -o ~/alive-out <<'END'\n#!/bin/sh\n{OPEN_GPUS}\nEND\ncat ~/alive-out"
    )
    assert lab.sh("ctl", whole_node, "researcher").split() == own
    [device] = ignored["device_files"]
    lab.sh("nv2", f"mv {device} /dev/away; systemctl restart slurmd")
    try:
        assert lab.sh("ctl", "srun -w nv2 -I30 --gres=gpu:1 hostname", "researcher") == "nv2"
    finally:
        lab.sh("nv2", f"mv /dev/away {device}")

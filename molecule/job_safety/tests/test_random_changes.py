"""Random changes of the inventory under jobs of many shapes. Each is made or refused, and no job is lost.

JOB_SAFETY_SEED and JOB_SAFETY_ROUNDS choose other changes, and more.
"""

import copy
import os
import random
import re

import yaml

SEED, ROUNDS = int(os.environ.get("JOB_SAFETY_SEED", 1)), int(os.environ.get("JOB_SAFETY_ROUNDS", 8))
GROUPS = {"green": ["nv1", "nv2"], "red": ["amd1", "amd2"]}
NODES = [*GROUPS["green"], *GROUPS["red"]]
START = {
    "all": {
        "slurm_conf": {"Licenses": "solver:4,viewer:2"},
        "slurm_partitions": [
            {"name": "main", "groups": ["slurm_compute"], "default": True, "options": {}},
            {"name": "green", "groups": ["green"], "options": {}},
            {"name": "red", "groups": ["red"], "options": {}},
            {"name": "spare", "groups": ["red"], "options": {}},
        ],
    },
    **{node: {"slurm_node_features": [f"rack{node[-1]}"]} for node in NODES},
}
# Each node has two cores, and no three of these ask for one node.
RUNNING = (
    "-p green -w nv1 --gres=gpu:h100:1",
    "-p green -N2 -L solver:1",
    "-p red -w amd1 --exclusive --no-requeue",
    "-p spare,main -w amd2 --gpus=1",
    "-w nv2 --reservation=booked -L solver:1",
)
WAITING = (
    "-C rack2",
    "-C 'H100&rack1' --gres=gpu:2",
    "-N2 -C '[rack1*1&rack2*1]'",
    "-p red -N2 --gpus-per-node=mi300x:1",
    "-p spare --array=1-3",
    "-p green,red -t 3:00:00",
    "-L viewer:2",
    "-w amd2 --mem=3G",
    "-p green -c2 -A physics",
    "--gpus=h100:3 -N2",
    "--reservation=booked -L solver:2",
)
DEVICES = {
    "nv": ("h100", "/dev/nvidia1", "/dev/nvidia0"),
    "amd": ("mi300x", "/dev/dri/renderD128", "/dev/dri/renderD136"),
}


def drop_a_partition(settings, draw):
    partitions = settings["all"]["slurm_partitions"]
    if len(partitions) > 1:
        partitions.pop(draw.randrange(1, len(partitions)))


def move_a_partition(settings, draw):
    draw.choice(settings["all"]["slurm_partitions"])["groups"] = [draw.choice([*GROUPS, "slurm_compute"])]


def limit_a_partition(settings, draw):
    limits = {"MaxTime": "1:00:00", "MaxNodes": 1, "PriorityTier": 2, "MaxMemPerNode": 2048, "MaxCPUsPerNode": 1}
    draw.choice(settings["all"]["slurm_partitions"])["options"] = dict([draw.choice(list(limits.items()))])


def change_licences(settings, draw):
    settings["all"]["slurm_conf"]["Licenses"] = draw.choice(["solver:4", "viewer:2", "solver:1,viewer:3", "viewer:1"])


def change_features(settings, draw):
    settings[draw.choice(NODES)]["slurm_node_features"] = draw.choice([[], ["rack1"], ["rack1", "rack2"]])


def change_gpus(settings, draw):
    node = draw.choice(NODES)
    kind, *files = DEVICES[node[:-1]]
    kind, files = draw.choice([("other", files), (kind, files[::-1]), (kind, files[:1])])
    settings[node]["slurm_gres_lines"] = [f"Name=gpu Type={kind} File={path}" for path in files]


def resize_a_node(settings, draw):
    options = [{"CoresPerSocket": 1}, {"RealMemory": 2048}, {"Weight": 5}, {"Sockets": 2, "CoresPerSocket": 1}]
    settings[draw.choice(NODES)]["slurm_node_options"] = draw.choice(options)


def set_a_node_down(settings, draw):
    settings["all"]["slurm_conf"]["DownNodes"] = [{"DownNodes": draw.choice(["nv1", "amd1"]), "Reason": "test"}]


def change_an_option(settings, draw):
    options = {
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/linear",
        "SlurmdSpoolDir": "/var/spool/other",
        "SlurmdPort": 6900,
        "SlurmctldPort": "6817-6818",
        "SchedulerType": "sched/builtin",
        "MaxArraySize": 2,
        "EnforcePartLimits": "ALL",
        "MaxJobCount": 5000,
    }
    settings["all"]["slurm_conf"].update([draw.choice(list(options.items()))])


CHANGES = (
    *(drop_a_partition, move_a_partition, limit_a_partition, change_licences, change_features, change_gpus),
    *(resize_a_node, set_a_node_down, change_an_option),
)


def inventory_with(lab, settings):
    inventory = yaml.safe_load(lab.inventory.read_text())
    inventory["all"]["vars"].update(settings["all"])
    inventory["all"]["children"].update({name: {"hosts": dict.fromkeys(nodes)} for name, nodes in GROUPS.items()})
    for node in NODES:
        inventory["all"]["hosts"][node].update(settings[node])
    path = lab.folder / "random-changes.yml"
    path.write_text(yaml.safe_dump(inventory))
    return path


def test_random_changes_lose_no_job(lab, slurm):
    draw, settings = random.Random(SEED), START
    slurm.play(inventory=inventory_with(lab, settings))
    booking = "ReservationName=booked Users=researcher StartTime=now Duration=600 Flags=LICENSE_ONLY"
    lab.sh("ctl", f"scontrol create {booking} Licenses=solver:2")
    for options in draw.sample(RUNNING, 4):
        slurm.run_job(f"--mem=100M {options}")
    for options in draw.sample(WAITING, 7):
        slurm.hold_job(f"--mem=100M {options}")

    verdicts = []
    for _ in range(ROUNDS):
        changed, files = copy.deepcopy(settings), slurm.files()
        draw.choice(CHANGES)(changed, draw)
        outcome = slurm.attempt(inventory=inventory_with(lab, changed))
        slurm.assert_alive()
        if outcome.succeeded:
            settings = changed
        else:
            assert slurm.files() == files, (changed, outcome.text)
            assert re.search(r"would [a-z ]+ jobs? \d+", outcome.text), (changed, outcome.text)
        verdicts.append(outcome.succeeded)
    assert set(verdicts) == {True, False}

    lab.sh("ctl", "sinfo -hN -t down -o %N | sort -u | xargs -rI@ scontrol update nodename=@ state=resume reason=none")
    # No job was stranded either: on the cluster as it is now, all that waited run to their end.
    lab.sh("ctl", f"scancel {' '.join(slurm.running)}; scontrol release {','.join(slurm.held)}")
    lab.until("ctl", 'test -z "$(squeue -h -a)"')
    assert set(lab.sh("ctl", f"squeue -h -t all -j {','.join(slurm.held)} -o %T").split()) == {"COMPLETED"}

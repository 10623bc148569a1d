import pytest

from gpuready.common.errors import InputError
from gpuready.common.records import Record
from gpuready.plan.slurm import gres, slurm_conf, slurm_versions
from tests.builders import cluster_hosts, host


def record_of(member):
    return Record.of(member.seen, member.seen.network.default_address)


def config(hosts=None, **given):
    hosts = hosts or cluster_hosts(**given)
    return slurm_conf.plan(hosts, {member.name: record_of(member) for member in hosts})


def gres_of(member):
    return gres.plan(member.name, record_of(member), member.settings)


def test_cores_are_slurms_numbers_and_not_the_kernels():
    lines = gres_of(host("big", gpus=8, cpu=(2, 56, 2))).lines
    assert (
        lines[0] == "Name=gpu Type=h100 File=/dev/nvidia7 Cores=0-55 Links=-1,18,18,18,18,18,18,18 Flags=nvidia_gpu_env"
    )
    assert "File=/dev/nvidia3 Cores=56-111 Links=18,18,18,18,-1,18,18,18" in lines[4]


def test_cores_are_left_out_where_slurm_counts_sockets_otherwise():
    assert "Cores" not in config(slurm_conf={"SlurmdParameters": "l3cache_as_socket"}).files["gres.conf"]
    assert "Cores" not in gres_of(host("n", slurm_node_options={"sockets": 4})).lines[0]


def test_mig_and_partitions():
    mig, cpx = gres_of(host("m", model="a100-mig", gpus=1)), gres_of(host("c", model="mi300x-cpx", gpus=1))
    assert mig.value == "gpu:a100_3g.40gb:1,gpu:a100_1g.10gb:2"
    assert "MultipleFiles=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap21,/dev/nvidia-caps/nvidia-cap22 " in mig.lines[0]
    assert cpx.lines[7] == "Name=gpu Type=mi300x_cpx File=/dev/dri/renderD135 Cores=0-1 Flags=amd_gpu_env"


def test_unlike_cards_are_grouped_by_type_with_links_to_match():
    member = host("n", gpus=3)
    member.seen.gpus[1].model = "Tesla T4"
    member.seen.gpus[0].links = {member.seen.gpus[2].pci_address: 4}
    lines = gres_of(member).lines
    assert [line.split()[2] for line in lines] == ["File=/dev/nvidia2", "File=/dev/nvidia0", "File=/dev/nvidia1"]
    assert "Links=-1,4,0" in lines[0]


def test_autodetect_and_hand_written_lines():
    detected = gres_of(host("n", slurm_gres_autodetect="nvml"))
    assert (detected.lines, detected.value) == (["AutoDetect=nvml"], "gpu:h100:2")
    written = config(slurm_gres_lines=["Name=gpu Type=own File=/dev/nvidia[0-3]", "Name=shard Count=8"])
    assert "Gres=gpu:own:4,shard:8" in written.files["slurm.conf"]
    assert written.options["grestypes"] == "gpu,shard"


def test_like_nodes_fold_and_carry_features_and_a_memory_default():
    text = config().files["slurm.conf"]
    assert (
        "NodeName=nv[1-2] Sockets=1 CoresPerSocket=2 ThreadsPerCore=1 RealMemory=489250 "
        "Gres=gpu:h100:2 Features=NVIDIA,H100,GPUMEM80GB\n" in text
    )
    assert "PartitionName=main Nodes=amd1,nv[1-2] Default=YES DefMemPerCPU=244625\n" in text
    assert "DefMemPerCPU" not in config(slurm_conf={"DefMemPerGPU": 1000}).files["slurm.conf"]


def test_any_option_can_be_set_or_dropped():
    overrides = {
        "returntoservice": None,
        "SlurmctldParameters": ["cloud_dns"],
        "UsePAM": True,
        "MailDomain": "a b#c",
        "SchedulerParameters": {"defer": True, "bf_window": 60, "bf_continue": False, "x": None},
        "NodeSet": [{"Nodes": "nv1", "NodeSet": "one"}],
        "PrologSlurmctld": ["/a", "/b"],
    }
    lines = config(slurm_conf=overrides).files["slurm.conf"].splitlines()
    assert not [line for line in lines if "returntoservice" in line.lower()]
    assert {
        "SlurmctldParameters=enable_configless,cloud_dns",
        "UsePAM=YES",
        r'MailDomain="a b\#c"',
        "SchedulerParameters=defer,bf_window=60",
        "NodeSet=one Nodes=nv1",
        "PrologSlurmctld=/a",
        "PrologSlurmctld=/b",
    } <= set(lines)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"slurm_conf": {"MailDomain": "x\nSlurmUser=root"}}, "line break"),
        ({"slurm_conf": {"A B": 1}}, "not the name"),
        ({"slurm_conf": {"SlurmdPort": "high"}}, "port number"),
        ({"slurm_partitions": [{"name": "p", "groups": ["all"], "options": {"MaxTime": 43200}}]}, "in quotes"),
        ({"slurm_gres_lines": ["NodeName=x Name=gpu"]}, "no NodeName"),
        ({"slurm_reserved_memory_percent": 100}, "from 0 to 99"),
    ],
)
def test_bad_options_are_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        config(**given)


@pytest.mark.parametrize("version", ["22.05.8", "23.02", "23.11.4", "24.05", "24.11.5", "25.05", "25.11", "26.05.5"])
def test_the_defaults_use_nothing_that_a_release_lacks(version):
    assert slurm_versions.problems(host("n"), version, config()) == []


@pytest.mark.parametrize(
    ("version", "given", "cause"),
    [
        ("20.11", {}, "older than 21.08"),
        ("23.11", {"slurm_conf": {"SelectType": "select/cons_res"}}, "no longer has it"),
        ("22.05", {"slurm_gres_autodetect": "nvidia"}, "does not have it yet"),
        ("23.11", {"slurm_cgroup_conf": {"MaxKmemPercent": 90}}, "no longer has it"),
        ("25.11", {"slurm_cgroup_conf": {"CgroupJobIdPaths": True}}, "does not have it yet"),
    ],
)
def test_options_of_another_release_are_refused(version, given, cause):
    assert cause in slurm_versions.problems(host("n"), version, config(**given))[0]


@pytest.mark.parametrize(
    ("version", "change", "restarted"),
    [
        ("24.11", "node", set()),
        ("22.05", "node", {"slurmctld", "slurmd"}),
        ("22.05", {"MaxJobCount": 5}, set()),
        ("22.05", {"ProctrackType": "proctrack/linuxproc"}, {"slurmctld", "slurmd"}),
        ("24.11", {"SlurmdPort": 7000}, {"slurmctld", "slurmd"}),
    ],
)
def test_only_some_changes_restart_daemons(version, change, restarted):
    configs = (config(), config([*cluster_hosts(), host("nv3")]) if change == "node" else config(slurm_conf=change))
    settings = {
        d: [slurm_versions.read_at_start(d, "nv1", version, c) for c in configs] for d in ("slurmctld", "slurmd")
    }
    assert {daemon for daemon, (before, after) in settings.items() if before != after} == restarted


def test_a_needed_flag_joins_the_values_that_we_give_the_same_option(monkeypatch):
    monkeypatch.setitem(slurm_conf._DEFAULTS, "SlurmctldParameters", "cloud_dns")
    assert config().options["slurmctldparameters"] == "enable_configless,cloud_dns"

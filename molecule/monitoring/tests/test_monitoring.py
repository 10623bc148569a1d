"""These tests run in order, from nodes with no monitoring."""

import base64
import json
import shlex

import pytest

FOLDER = "/etc/gpuready/monitoring"
LISTING = (
    "find /etc /usr/local /var/lib/gpuready/pending -printf '%p %T@\\n' 2>/dev/null | sort | md5sum; dpkg -l | wc -l"
)
SLURM = "dpkg -l | grep -cE 'slurm|munge'; md5sum /etc/munge/* /etc/slurm/*.conf 2>&1"
BUSY = "/usr/local/sbin/modprobe --lab-change gpu.busy"
# The lab's device files have no driver, so one that a job may open gives ENXIO.
OPENS = """for file in /dev/nvidia[0-9] /dev/dri/renderD*; do
    cat $file 2>&1 | grep -q 'No such device' && echo $file
done >opened-$SLURM_JOB_ID.new; mv opened-$SLURM_JOB_ID.new opened-$SLURM_JOB_ID; sleep 900"""


def labels(results, *names):
    return sorted(tuple(result["metric"].get(name) for name in names) for result in results)


def password(lab):
    return (lab.state / "secrets/monitoring_grafana_password").read_text().strip()


def test_check_mode_on_bare_nodes_changes_nothing(lab, site):
    before = [lab.sh(node, LISTING) for node in ("ctl", "nv1")]
    play = site.play("--check", "--diff")
    assert set(play.changed) == set(site.addresses)
    assert "install prometheus-node-exporter" in play.output
    assert f"+  - {site.addresses['amd1']}:9100" in play.output
    assert site.hook not in play.output
    assert [lab.sh(node, LISTING) for node in ("ctl", "nv1")] == before
    assert not (lab.state / "secrets/monitoring_grafana_password").exists()


def test_a_monitoring_host_outside_slurm_gets_no_slurm(lab, site):
    before = lab.sh("amd1", SLURM, check=False)
    site.play_outside("amd1")
    assert site.listening("amd1") == {"127.0.0.1:9090", "127.0.0.1:9093"}
    assert lab.sh("amd1", SLURM, check=False) == before


def test_the_first_run_shows_no_secret(lab, site):
    tags = "base,nvidia,rocm,rdma,slurm,health,monitoring"
    output = site.play("-vvv", "--diff", "--tags", tags, playbook="site.yml").output
    secrets = [site.hook, password(lab), lab.sh("ctl", f"cat {FOLDER}/scrape-password")]
    encoded = lab.sh("ctl", f"for file in alertmanager.yml grafana-password; do base64 -w0 {FOLDER}/$file; echo; done")
    assert [secret for secret in secrets + encoded.split() if secret in output] == []
    assert site.hook.encode() in base64.b64decode(encoded.split()[0])
    seen = lab.sh("ctl", "ps -eww -o args; journalctl --no-pager -o cat; systemctl show grafana-server")
    assert [secret for secret in secrets if secret in seen] == []
    places = "/etc /run /tmp /var/lib/gpuready{,-alertmanager,-prometheus} /var/log /var/tmp"
    search = f"grep -rlsF -D skip -f <(echo '{secrets[0]}'; echo '{secrets[1]}'; echo '{secrets[2]}') {places}"
    assert lab.sh("ctl", search, "researcher", check=False) == ""
    assert f"{FOLDER}/grafana-password" in lab.sh("ctl", search, check=False)


def test_nothing_listens_beyond_the_cluster(site):
    ours = {"127.0.0.1:9090", "127.0.0.1:9093", "127.0.0.1:9100", f"{site.addresses['ctl']}:3000"}
    assert site.listening("ctl") == ours
    for node in ("nv1", "amd1"):  # amd1 is no longer the monitoring host
        assert site.listening(node) == {f"{site.addresses[node]}:9100"}


def test_a_collector_answers_only_with_the_password(lab, site):
    def status(headers):
        request = f"GET /metrics HTTP/1.0\r\n{headers}\r\n"
        answer = lab.sh("amd1", f"exec 3<>/dev/tcp/{site.addresses['nv1']}/9100; printf '{request}' >&3; cat <&3")
        return answer.split()[1]

    login = base64.b64encode(b"gpuready:" + lab.sh("ctl", f"cat {FOLDER}/scrape-password").encode()).decode()
    assert (status(""), status(f"Authorization: Basic {login}\r\n")) == ("401", "200")


def test_grafana_takes_only_the_generated_password(lab, site):
    def status(word):
        request = (
            f"GET / HTTP/1.0\r\nAuthorization: Basic {base64.b64encode(f'admin:{word}'.encode()).decode()}\r\n\r\n"
        )
        return lab.sh("nv1", f"exec 3<>/dev/tcp/{site.addresses['ctl']}/3000; printf '{request}' >&3; cat <&3").split()[
            1
        ]

    assert (status("admin"), status(password(lab))) == ("401", "200")


@pytest.fixture(scope="module")
def jobs(lab):
    """Two jobs on nv1 and one on amd1, each with one GPU. Yield job -> its node and the GPU that it can open."""
    found = {}
    try:
        for node in ("nv1", "amd1"):
            lab.sh(node, f"{BUSY}=80; gpuready-health")
        for node in ("nv1", "nv1", "amd1"):
            submit = f"sbatch --parsable -o /dev/null -w {node} --gpus=1 -c1 --mem=100 --wrap {shlex.quote(OPENS)}"
            found[lab.sh("ctl", submit, "researcher")] = node
        for job, node in found.items():
            lab.until(node, f"test -e ~researcher/opened-{job}")
            devices = json.loads(lab.sh(node, "cat /etc/gpuready/hardware.json"))["devices"]
            opened = lab.sh(node, f"cd ~researcher; cat opened-{job}; rm opened-{job}").split()
            (address,) = (device["pci_address"] for device in devices if device["device_files"][0] in opened)
            found[job] = node, address
        yield found
    finally:
        lab.sh("ctl", f"scancel {' '.join(found)}", check=False)
        for node in ("nv1", "amd1"):
            lab.sh(node, BUSY)


def test_both_vendors_metrics_bear_the_job_that_has_the_gpu(site, jobs):
    site.until(lambda: len(site.query('gpuready_gpu_power_watts{slurm_job!=""}')) == 3)
    vendors = {"nv1": "nvidia", "amd1": "amd"}
    wanted = sorted((job, node, address, vendors[node], "researcher", "main") for job, (node, address) in jobs.items())
    for name in ("utilization_ratio", "memory_used_bytes", "temperature_celsius", "power_watts", "clock_hertz"):
        results = site.query(f'gpuready_gpu_{name}{{slurm_job!=""}}')
        assert labels(results, "slurm_job", "node", "pci_address", "vendor", "user", "partition") == wanted
    assert labels(site.query("gpuready_gpu_utilization_ratio == 0.8"), "node") == [("amd1",), ("nv1",)]
    site.until(lambda: site.query('gpuready_slurm_node_gpus_allocated{node="nv1"} == 2'))
    assert site.query("gpuready_metrics_source_up == 0 or node_textfile_scrape_error > 0") == []


def test_every_dashboard_query_returns_data(lab, site, jobs):
    boards = [json.loads(lab.sh("ctl", f"cat {FOLDER}/dashboards/{name}.json")) for name in ("cluster", "node", "job")]
    texts = [target["expr"] for board in boards for panel in board["panels"] for target in panel["targets"]]
    for board in boards:
        for choice in board["templating"]["list"][1:]:
            metric, label = choice["query"].removeprefix("label_values(").removesuffix(")").split(", ")
            texts.append(f'{metric}{{{label}!=""}}')
    queries = set()
    for job, (node, _) in jobs.items():
        for text in texts:
            for name, value in {"node": node, "slurm_job": job, "__rate_interval": "20s", "__range": "1h"}.items():
                text = text.replace(f"${name}", value)
            queries.add(text)
    ordered = sorted(queries)
    assert len(texts) > 30
    assert [text for text, results in zip(ordered, site.queries(*ordered)) if not results] == []


def test_a_second_run_changes_nothing_and_a_limit_drops_no_target(lab, site, jobs):
    before = site.starts()
    assert site.play().changed == {}
    assert site.play("--limit", "ctl", "--check", "--diff").changed == {}
    play = site.play("--limit", "ctl", monitoring_idle_minutes=1)
    assert (set(play.changed), site.starts()) == ({"ctl"}, before)
    rules = site.get("http://127.0.0.1:9090/api/v1/rules")[0]["data"]["groups"][0]["rules"]
    assert next(rule["duration"] for rule in rules if rule["name"] == "GpuAllocatedButIdle") == 60
    assert labels(site.query("up == 1"), "node") == sorted((node,) for node in site.addresses)


def test_a_lost_gpu_reaches_alertmanager_and_its_receiver(lab, site, jobs):
    assert site.alerts("GpuLost") == []
    with lab.all_broken({"nv1": ["gpu-lost", "rdma-port-down"], "amd1": ["gpu-lost"]}):
        try:
            lab.sh("ctl", "scontrol update nodename=amd1 state=drain reason='a \"bad\" fan'")
            site.until(lambda: len(site.alerts("GpuLost")) == 2)
            assert sorted(alert["labels"]["node"] for alert in site.alerts("GpuLost")) == ["amd1", "nv1"]
            assert len(site.query('gpuready_gpu_power_watts{node=~"nv1|amd1"}')) == 2
            lab.until("ctl", "grep -q 'has lost a GPU' /root/notified")
            assert [alert["labels"]["port"] for alert in site.until(lambda: site.alerts("RdmaLinkDown"))] == [
                "mlx5_1/1"
            ]
            (drained,) = site.until(lambda: site.alerts("NodeDrained"))
            assert drained["annotations"]["summary"] == 'amd1 is drained or down: a "bad" fan'
        finally:
            lab.sh("ctl", "scontrol update nodename=amd1 state=resume reason=none")
    site.until(lambda: not site.alerts("GpuLost"))


def test_a_hung_service_leaves_no_metrics_and_comes_back(lab, site):
    lab.sh("nv1", "kill -STOP $(systemctl show -p MainPID --value gpuready-metrics)")
    lab.until("nv1", "test ! -e /run/gpuready-metrics")
    lab.until("nv1", "grep -q gpuready_gpu_up /run/gpuready-metrics/gpuready.prom")


def test_a_bad_receiver_changes_nothing_and_is_not_quoted(lab, site):
    before = lab.sh("ctl", f"md5sum {FOLDER}/*.yml")
    receivers = [{"name": "pager", "webhook_configs": [{"url": f"{site.hook}://x"}]}]
    play = site.play("--limit", "ctl", "-vvv", succeeds=False, monitoring_receivers=receivers)
    assert ("Alertmanager refuses monitoring_receivers" in play.text, site.hook in play.text) == (True, False)
    assert lab.sh("ctl", f"md5sum {FOLDER}/*.yml") == before


def test_telegraf_takes_the_node_exporters_place_but_no_taken_port(lab, site):
    hosts = {"monitoring_collector": "{{ 'telegraf' if inventory_hostname == 'nv1' else 'node_exporter' }}"}
    lab.sh("nv1", "systemd-run -q --unit=squatter python3 -m http.server -d /nonexistent -b 127.0.0.1 9273")
    try:
        refused = site.play("--limit", "nv1", succeeds=False, **hosts)
    finally:
        lab.sh("nv1", "systemctl stop squatter")
    assert ("python3 listens on port 9273" in refused.text, refused.changed) == (True, {})
    site.play("--limit", "ctl,nv1", **hosts)
    place = f"{site.addresses['nv1']}:9273"
    assert site.listening("nv1") == {place}
    site.until(lambda: site.query(f'gpuready_gpu_up{{instance="{place}"}}'))


def test_without_the_group_it_all_stops(lab, site):
    lab.play(playbook="playbooks/monitoring.yml")
    for node in site.addresses:
        assert site.listening(node) == set()
        assert lab.sh(node, "systemctl is-active gpuready-metrics", check=False) == "inactive"


def test_a_monitoring_host_alone_in_a_run_finds_the_nodes(lab, site):
    try:
        assert "never probed" not in site.play_outside("amd1")
        found = site.until(lambda: site.query('up{node="nv1"}', node="amd1"))
        assert labels(found, "instance") == [(f"{site.addresses['nv1']}:9100",)]
    finally:
        lab.sh("amd1", "systemctl disable --now prometheus prometheus-alertmanager")

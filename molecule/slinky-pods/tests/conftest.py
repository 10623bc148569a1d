"""Real pods, under a kubelet and containerd on each lab node. In place of Slinky's operator, this creates those that
the role's release describes: a slurmctld with auth/slurm, and a dynamic slurmd on each GPU node."""

import ipaddress
import json
import secrets
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from tests.plan.slinky import admin_host, kubernetes

SCENARIO = Path(__file__).parents[1]
WORKER = "/srv/worker"
CONTROLLER = "slurm-controller-0"
COMPUTE = {"h100-0": "nv1", "h100-1": "nv2", "mi300x-0": "amd1"}
PLACES = {CONTROLLER: "ctl", **COMPUTE}  # by the pod's host name
# The shared folders, and the simulated hardware.
NODE_FOLDERS = ("/home", "/sw", "/var/lib/gpuready-lab", "/sys/bus/pci/devices", "/sys/class", "/sys/module")
# The job numbers keep clear of the lab's own Slurm.
SLURM_CONF = f"""\
ClusterName=slinky
SlurmctldHost={CONTROLLER}
FirstJobId=50000
SlurmUser=slurm
StateSaveLocation=/var/spool/slurmctld
SlurmdSpoolDir=/var/spool/slurmd
MaxNodeCount=1024
AuthType=auth/slurm
CredType=cred/slurm
AuthInfo=use_client_ids
SlurmctldParameters=enable_configless
PartitionName=all Nodes=ALL Default=YES
"""


@dataclass
class Pods:
    lab: object
    host: admin_host.AdminHost
    addresses: dict  # by the pod's host name

    def create(self, hostname, metadata, spec):
        """Add what the operator, a scheduler and DNS would, and the lab's own image and volumes."""
        volumes = {path: {"name": f"node-{i}", "hostPath": {"path": path}} for i, path in enumerate(NODE_FOLDERS)}
        volumes["/etc/slinky"] = {"name": "config", "secret": {"secretName": "slurm-files"}}
        (container,) = spec["containers"]
        container.update(image="lab.test/slurm:1", imagePullPolicy="Never")
        container.setdefault("volumeMounts", []).extend({"name": v["name"], "mountPath": p} for p, v in volumes.items())
        spec.setdefault("volumes", []).extend(volumes.values())
        spec.update(nodeName=PLACES[hostname], hostname=hostname, dnsPolicy="Default")
        spec["hostAliases"] = [{"ip": ip, "hostnames": [name]} for name, ip in self.addresses.items()]
        self.host.add({"apiVersion": "v1", "kind": "Pod", "metadata": {**metadata, "namespace": "slurm"}, "spec": spec})

    def start_controller(self):
        container = {"name": "slurmctld", "command": ["entrypoint.sh"], "securityContext": {"privileged": True}}
        self.create(CONTROLLER, {"name": CONTROLLER}, {"containers": [container]})
        self.host.kubectl(f"wait pod/{CONTROLLER} -n slurm --for=condition=Ready --timeout=200s")

    def start(self, name):
        node_set = name.rpartition("-")[0]
        spec = json.loads(self.host.kubectl(f"get podtemplate {node_set} -n slurm -o json"))["template"]["spec"]
        extra = self.host.kubectl(f"get nodeset slurm-worker-{node_set} -n slurm -o jsonpath={{.spec.extraConf}}")
        spec["containers"][0]["args"] = ["-Z", "--conf-server", CONTROLLER, "--conf", extra]
        labels = {"app.kubernetes.io/name": "slurmd", "app.kubernetes.io/instance": f"slurm-worker-{node_set}"}
        self.create(name, {"name": f"slurm-worker-{name}", "labels": labels}, spec)

    def wait(self, name):
        self.host.kubectl(f"wait pod/slurm-worker-{name} -n slurm --for=condition=Ready --timeout=200s")
        inside = f"{admin_host.KUBECTL} exec slurm-worker-{name} -n slurm --"
        self.lab.until("ctl", f"{inside} timeout 5 sinfo -h -n {name} -t idle -o %N | grep -q .")


def join_workers(lab, host, folder, node_addresses, pod_addresses):
    config = yaml.safe_load(host.kubectl("config view --minify --flatten"))
    server = {"server": f"https://{node_addresses['ctl']}:6443", "tls-server-name": "kubernetes"}
    config["clusters"][0]["cluster"].update(server)
    (folder / "kubeconfig").write_text(yaml.safe_dump(config))

    def join(name):
        node = PLACES[name]
        admin_host.send(lab, node, WORKER, SCENARIO / "worker", ".")
        admin_host.send(lab, node, WORKER, SCENARIO / "stand-ins", ".")
        admin_host.send(lab, node, WORKER, kubernetes.TOOLS, "kubelet")
        admin_host.send(lab, node, WORKER, folder, "kubeconfig", "client.crt")
        lab.sh(node, f"{WORKER}/join {node_addresses[node]} {pod_addresses[name]}")
        for state in ("create", "condition=Ready"):
            host.kubectl(f"wait node/{node} --for={state} --timeout=200s")

    lab.on_each(PLACES, join)
    for node in (*kubernetes.NVIDIA_NODES, kubernetes.AMD_NODE):  # in place of a device plugin
        name, gpus = node["metadata"]["name"], node["status"]["capacity"]
        patch = json.dumps({"status": {"capacity": gpus, "allocatable": gpus}})
        host.kubectl(f"patch node {name} --subresource=status --type=merge -p '{patch}'")


def store_slurm_files(lab, host):
    files = json.loads(host.kubectl("get configmap slurm -n slurm -o json"))["data"]
    files["slurm.conf"] = SLURM_CONF + files.pop("extra.conf")
    if lab.sh("nv1", "stat -fc %T /sys/fs/cgroup") != "cgroup2fs":
        files["cgroup.conf"] = files["cgroup.conf"].replace("cgroup/v2", "cgroup/v1")
    files["slurm.key"] = secrets.token_hex(64)
    metadata = {"name": "slurm-files", "namespace": "slurm"}
    host.add({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": files})


@pytest.fixture(scope="session")
def pods(lab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("slinky")
    nodes = {n: h["ansible_host"] for n, h in yaml.safe_load(lab.inventory.read_text())["all"]["hosts"].items()}
    addresses = {name: str(ipaddress.ip_address(nodes[node]) + 220) for name, node in PLACES.items()}
    # A kubelet runs commands only for the holder of this certificate.
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=api-server -keyout client.key -out client.crt"
    subprocess.run(request.split(), cwd=folder, check=True, capture_output=True)
    admin_host.send(lab, "ctl", admin_host.FOLDER, folder, "client.key", "client.crt")
    lab.sh("ctl", f"chown admin {admin_host.FOLDER}/client.*")
    flags = ["--bind-address=0.0.0.0", "--kubelet-preferred-address-types=InternalIP"]
    flags += ["--kubelet-client-certificate=../client.crt", "--kubelet-client-key=../client.key"]
    with admin_host.started(lab, folder, *flags) as host:
        try:
            join_workers(lab, host, folder, nodes, addresses)
            host.add(kubernetes.STORAGE)
            status, output = host.play()
            assert status == 0, output
            store_slurm_files(lab, host)
            made = Pods(lab, host, addresses)
            made.start_controller()
            for name in COMPUTE:
                made.start(name)
            for name in COMPUTE:
                made.wait(name)
            yield made
        finally:
            print(host.kubectl("get events -A", check=False))
            for node in PLACES.values():
                logs = "journalctl -u worker -n 20 -o cat; tail -n 30 /var/log/pods/*/*/*.log"
                tidy = f"systemctl stop worker; rm -rf {WORKER} /var/log/pods /{{run,var/lib}}/containerd"
                print(node, lab.sh(node, f"set +e; {logs}; {tidy} /var/lib/kubelet", check=False))

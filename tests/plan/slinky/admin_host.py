"""Make the lab's ctl a host of the group slinky, with a real API server."""

import contextlib
import json
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.plan.slinky import kubernetes

FOLDER = "/srv/slinky"
KUBECTL = f"{FOLDER}/bin/kubectl --kubeconfig={FOLDER}/server/kubeconfig --context=lab"


@dataclass
class AdminHost:
    lab: object
    inventory: Path

    def kubectl(self, words, stdin="", check=True):
        return self.lab.sh("ctl", f"printf %s {shlex.quote(stdin)} | {KUBECTL} {words}", check=check)

    def add(self, *objects):
        self.kubectl("create --filename=-", kubernetes.listing(*objects))

    def play(self, *arguments, **variables):
        """Return the exit status, and the output with its white space evened out."""
        argv = ["ansible-playbook", "-i", self.inventory, "playbooks/slinky.yml", "-e", json.dumps(variables)]
        done = self.lab.run(*argv, *arguments)
        return done.returncode, " ".join((done.stdout + done.stderr).split())


def send(lab, node, target, source, *names):
    ssh = shlex.join(["ssh", "-F", str(lab.folder / "ssh_config"), f"root@{node}"])
    there = shlex.quote(f"mkdir -p {target} && tar -x --no-same-owner -C {target}")
    subprocess.run(f"{shlex.join(['tar', '-c', '-C', str(source), *names])} | {ssh} {there}", shell=True, check=True)


@contextlib.contextmanager
def started(lab, folder, *server_flags):
    kubernetes.need_tools()
    everyone = yaml.safe_load(lab.inventory.read_text())["all"]
    own = {
        "slinky_context": "lab",
        "slinky_kubeconfig": f"{FOLDER}/server/kubeconfig",
        "slinky_charts": kubernetes.charts(f"{FOLDER}/charts"),
        "slinky_node_sets": kubernetes.NODE_SETS,
    }
    host = AdminHost(lab, folder / "inventory.yml")
    group = {"hosts": {"ctl": everyone["hosts"]["ctl"]}, "vars": {**everyone["vars"], **own}}
    host.inventory.write_text(yaml.safe_dump({"slinky": group}))
    try:
        send(lab, "ctl", f"{FOLDER}/bin", kubernetes.TOOLS, "etcd", "kube-apiserver", "kubectl", "helm")
        send(lab, "ctl", FOLDER, kubernetes.HERE, "charts", "control-plane")
        lab.sh(
            "ctl",
            f"""cd {FOLDER}; ln -sf $PWD/bin/kubectl $PWD/bin/helm /usr/local/bin; install -d -o admin server
            systemd-run --collect --unit=control-plane --uid=admin --setenv=PATH=$PWD/bin:$PATH \
                $PWD/control-plane $PWD/server 6443 2379 2380 {shlex.join(server_flags)}""",
        )
        kubernetes.until(lambda: host.kubectl("get --raw=/readyz", check=False) == "ok")
        yield host
    finally:
        tidy = f"systemctl kill -s KILL control-plane || true; rm -rf {FOLDER} /usr/local/bin/{{kubectl,helm}}"
        lab.sh("ctl", tidy)

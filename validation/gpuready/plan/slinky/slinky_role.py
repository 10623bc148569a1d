"""What to change in a Kubernetes cluster, given what `node.helm` found there."""

from __future__ import annotations

import json
import shlex
from dataclasses import dataclass, field

import yaml

from gpuready.common import remote
from gpuready.common.errors import InputError
from gpuready.inventory import hostlist
from gpuready.inventory.variables import Settings
from gpuready.node import helm
from gpuready.node.helm import InstalledRelease, KubeSnapshot, Release, SecretState
from gpuready.plan.slinky import helm_values, node_sets, nodes
from gpuready.plan.slinky.add_ons import ADD_ONS, AddOn
from gpuready.plan.slinky.helm_values import CERT_MANAGER, CRDS, RESOURCES, SECRET, SLURM, Values, at
from gpuready.probe.kernel import version_key

_OLDEST = {"Helm": "3.13", "Kubernetes": "1.29"}  # for labels on releases, and for Slinky
_SLINKY_CRD, _CERT_MANAGER_CRD = "nodesets.slinky.slurm.net", "certificates.cert-manager.io"


@dataclass
class SlinkyPlan:
    releases: list[Release] = field(default_factory=list)  # to install or upgrade
    secret: bool = False  # is to be written
    awaits_gpus: bool = False  # a GPU operator is new or mended, so Slurm is left for a plan after that has started
    diff: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def look_call(settings: Settings) -> remote.RemoteCall[KubeSnapshot]:
    namespaces = {release.name: release.namespace for release in helm_values.releases(settings)}
    return remote.call(helm.look, _access(settings), namespaces, settings["slinky_take_over"], _secret(settings))


def apply_call(settings: Settings, planned: SlinkyPlan, checking: bool) -> remote.RemoteCall[None]:
    secret = _secret(settings) if planned.secret else None
    seconds = settings["slinky_wait_seconds"]
    return remote.call(helm.apply, _access(settings), planned.releases, secret, seconds, check=checking)


def _access(settings: Settings) -> helm.KubeAccess:
    return helm.KubeAccess(settings["slinky_context"], settings["slinky_kubeconfig"])


def _secret(settings: Settings) -> helm.PasswordSecret | None:
    if not settings["slinky_accounting"]:
        return None
    return helm.PasswordSecret(SECRET, settings["slinky_namespace"], settings["slinky_accounting_password"])


def plan(settings: Settings, found: KubeSnapshot) -> SlinkyPlan:
    """Raise InputError for all that should keep the first change from being made."""
    planned = SlinkyPlan(notes=[f"The context {settings['slinky_context']} is the cluster at {found.server}."])
    for what, oldest in _OLDEST.items():
        if version_key(found.versions[what]) < version_key(oldest):
            raise InputError(f"{what} is {found.versions[what]}, and must be {oldest} or later.")
    wanted = _without_the_sites_add_ons(helm_values.releases(settings), found, planned)
    _check_operator(settings, found)
    planned.awaits_gpus = any(_is_to_bring_gpus(release, found) for release in wanted)
    if planned.awaits_gpus:
        wanted.pop()
        planned.notes.append("Slurm is planned once the GPU operator advertises the nodes' GPUs.")
    else:
        _check_slurm(settings, wanted[-1].values, found, planned)
    for release in wanted:
        present = found.releases.get(release.name)
        if release.name == CERT_MANAGER and _sites_cert_manager(found, present):
            planned.notes.append("The cluster has a cert-manager of its own, which is left alone.")
            continue
        if present:
            _check_release(settings, release, present)
        before, after = _before_and_after(release, present)
        if before != after:
            planned.releases.append(release)
            header = f"Helm release {release.namespace}/{release.name}"
            planned.diff.append({"before": before, "after": after, "before_header": header, "after_header": header})
    if found.secret in (SecretState.ABSENT, SecretState.DIFFERS):
        planned.secret = True
        planned.diff.append({"prepared": f"write the Secret {settings['slinky_namespace']}/{SECRET}"})
    return planned


def _before_and_after(release: Release, present: InstalledRelease | None) -> tuple[str, str]:
    old = present.values if present else {}
    # As Helm keeps them, with nothing shared that YAML would make an anchor of.
    new = helm.digested(json.loads(json.dumps(release.values)))
    before = _text(present.version, old, old, _condition(present)) if present else ""
    return before, _text(release.version, new, old)


def _is_to_bring_gpus(release: Release, found: KubeSnapshot) -> bool:
    """An operator that has brought none may be tried again or corrected, though Slurm's nodes are still lacking."""
    vendor = ADD_ONS[release.name].vendor if release.name in ADD_ONS else None
    if not vendor or nodes.any_advertises(found.nodes, vendor):
        return False
    before, after = _before_and_after(release, found.releases.get(release.name))
    return before != after


def has_its_gpus(settings: Settings, found: KubeSnapshot) -> bool:
    missing, _ = nodes.judge(node_sets.parse(settings), helm_values.releases(settings)[-1].values, found.nodes)
    return not missing


def _without_the_sites_add_ons(wanted: list[Release], found: KubeSnapshot, planned: SlinkyPlan) -> list[Release]:
    kept = []
    for release in wanted:
        if release.name in ADD_ONS and _is_the_sites(ADD_ONS[release.name], found.releases.get(release.name), found):
            planned.notes.append(f"The cluster has its own in place of {release.name}, which is left alone.")
        else:
            kept.append(release)
    return kept


def _is_the_sites(add_on: AddOn, present: InstalledRelease | None, found: KubeSnapshot) -> bool:
    """A second device plugin, or a second operator, would fight the first."""
    if present:
        return not present.ours
    return add_on.definition in found.crds or bool(add_on.vendor and nodes.any_advertises(found.nodes, add_on.vendor))


def _text(version: str, values: Values, old: Values, condition: str = "deployed") -> str:
    plain = dict(values)
    for key in values.keys() & helm.HIDDEN:
        plain[key] = "(not shown)" if values[key] == old.get(key) else "(not shown, changed)"
    return yaml.safe_dump({"condition": condition, "version": version.lstrip("v"), "values": plain}, width=120)


def _condition(present: InstalledRelease) -> str:
    if not present.ours:
        return "not gpuready's"
    return "some of its objects are gone" if present.incomplete else present.status


def _sites_cert_manager(found: KubeSnapshot, present: InstalledRelease | None) -> bool:
    # Its definitions alone prove nothing: they stay when it is uninstalled.
    return not present.ours if present else _CERT_MANAGER_CRD in found.crds and found.cert_manager_runs


def _check_operator(settings: Settings, found: KubeSnapshot) -> None:
    if not settings["slinky_operator_enabled"] and _SLINKY_CRD not in found.crds:
        raise InputError("slinky_operator_enabled is false, and the cluster has no Slinky operator of its own.")
    if settings["slinky_operator_enabled"] and _SLINKY_CRD in found.crds and CRDS not in found.releases:
        raise InputError(
            "Something else has installed Slinky's operator, or its definitions, and a cluster takes only one. "
            "To use it, set slinky_operator_enabled: false, and slinky_version to its version."
        )


def _check_release(settings: Settings, release: Release, present: InstalledRelease) -> None:
    name = f"The Helm release {release.name} in the namespace {release.namespace}"
    if present.chart != release.name:
        raise InputError(f"{name} is of another chart, {present.chart}.")
    if not present.ours and not settings["slinky_take_over"]:
        other = "choose another slinky_namespace" if release.name == SLURM else "set slinky_operator_enabled: false"
        raise InputError(
            f"{name} was not installed by gpuready. To leave it alone, {other}. To take it over, which replaces all "
            "of its values, set slinky_take_over: true, and look at --check --diff first."
        )
    if present.status not in ("deployed", "failed"):
        verb = "uninstall" if present.status in ("pending-install", "uninstalling") else "rollback"
        command = ["helm", verb, release.name, f"--namespace={release.namespace}"]
        command.append(f"--kube-context={settings['slinky_context']}")
        if settings["slinky_kubeconfig"]:
            command.append(f"--kubeconfig={settings['slinky_kubeconfig']}")
        raise InputError(
            f"{name} is {present.status}: a Helm is at work on it, or was interrupted. If none is running, run "
            f"`{shlex.join(command)}`, and then this playbook again."
        )


def _check_slurm(settings: Settings, values: Values, found: KubeSnapshot, planned: SlinkyPlan) -> None:
    installed = found.releases.get(SLURM)
    before = (installed.values.get("nodesets") or {}) if installed else {}
    owners = installed.pods if installed else {}
    missing, sharing = nodes.judge(node_sets.parse(settings), values, found.nodes)
    # A node that is away for repair should not hold up a change that asks nothing new of the nodes.
    asks_more = not all(_no_more(before.get(name), new) for name, new in values["nodesets"].items())
    if missing and asks_more:
        raise InputError("\n".join([f"The cluster {settings['slinky_context']} lacks GPU nodes.", *missing]))
    if sharing and asks_more:
        raise InputError("\n".join(sharing))
    planned.warnings += missing + sharing
    for name, old in before.items():
        pods = [pod for pod, owner in owners.items() if owner.endswith(f"-worker-{name}")]
        _check_node_set(name, old, at(values, "nodesets", name), pods)
    storage = at(values, "controller", "persistence") or {}
    provided = at(storage, "storageClassName") or at(storage, "existingClaim") or at(storage, "enabled") is False
    if not found.default_storage and not provided:
        planned.warnings.append(
            "The cluster has no default StorageClass, so slurmctld may wait for its volume for ever. "
            "Set controller.persistence.storageClassName in slinky_values."
        )


def _check_node_set(name: str, old: Values, new: Values | None, pods: list[str]) -> None:
    still = f" It still has {hostlist.fold(pods)}." if pods else ""
    if new is None or at(new, "enabled") is False:
        if pods or _wants_pods(old):
            raise InputError(
                f"Removing the node set {name} would kill its jobs. First set its nodes to 0, which drains them, "
                f"and take it out when its pods are gone.{still}"
            )
    elif pods and _gpus(old) != _gpus(new):
        raise InputError(
            f"Changing the GPUs of the node set {name} would change gres.conf under its running jobs. First set only "
            f"its nodes to 0, which drains them, and change gpus, gpu_model or vendor when its pods are gone.{still}"
        )


def _gpus(node_set: Values) -> list[str]:
    gres = at(node_set, "extraConfMap", "Gres")
    items = ",".join(map(str, gres if isinstance(gres, list) else [gres])).split(",")
    limits = (str(at(node_set, "slurmd", "resources", "limits", resource)) for resource in RESOURCES.values())
    return [*(item for item in items if item.startswith("gpu:")), *limits]


def _wants_pods(node_set: Values) -> bool:
    return at(node_set, "enabled") is not False and at(node_set, "replicas") != 0


def _no_more(old: Values | None, new: Values) -> bool:
    same = all(at(old, *path) == at(new, *path) for path in (("slurmd", "resources"), ("podSpec", "nodeSelector")))
    return same and (at(new, "replicas") or 0) <= (at(old, "replicas") or 0)

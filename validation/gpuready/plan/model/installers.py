"""The conda and pip commands that fill an environment, each with what it fetches."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from gpuready.node.downloads import RequiredDownload
from gpuready.node.software.prefixes import Command
from gpuready.node.steps import InstallProgram
from gpuready.plan.model import LOCAL, Cluster, Host, catalogue, sources

MICROMAMBA = f"{LOCAL}/bin/micromamba"
PYPI = "PyPI"  # like a conda channel, it goes by its name: the host's own settings say where it is
_USERS_CONDA, _USERS_PIP = "environments_list.conda", "environments_list.pip"


def micromamba(host: Host, cluster: Cluster) -> InstallProgram:
    settings, variable = host.settings, "environments_micromamba_url"
    release = catalogue.of(settings)["micromamba"][host.system.arch]
    source = settings["environments_micromamba_file"] or settings[variable] or release["url"]
    sha256 = settings["environments_micromamba_sha256"] or release["sha256"]
    return InstallProgram(MICROMAMBA, sources.download(variable, source, cluster, sha256), variable)


def conda_create(host: Host, purpose: str, folder: str, specs: list[str], cuda: str = "") -> Command:
    """The solver is told the GPU nodes' CUDA, since it would otherwise go by the machine that installs."""
    channel = host.settings["environments_conda_channel"]
    sources.refuse_credentials("environments_conda_channel", channel)
    # With --quiet, micromamba does not say why it fails.
    options = ["--yes", "--no-rc", f"--prefix={folder}", f"--channel={channel}"]
    argv = ["env", f"CONDA_OVERRIDE_CUDA={cuda}", MICROMAMBA, "create", *options, *specs]
    return Command(purpose, argv, _conda_downloads(channel, specs))


def _conda_downloads(default_channel: str, specs: list[str]) -> list[RequiredDownload]:
    downloads = []
    for spec in specs:
        channel, _, package = spec.rpartition("::")
        if spec.startswith("--channel="):
            downloads.append(RequiredDownload("conda", spec.removeprefix("--channel="), [_USERS_CONDA]))
        elif spec.startswith("-"):
            continue
        elif channel:
            downloads.append(RequiredDownload("conda", channel, [_USERS_CONDA], [package]))
        elif sources.is_url(spec):
            downloads.append(RequiredDownload("file", spec, [_USERS_CONDA]))
        else:
            downloads.append(RequiredDownload("conda", default_channel, ["environments_conda_channel"], [spec]))
    return downloads


def pip_install(
    host: Host,
    purpose: str,
    folder: str,
    arguments: list[str],
    users_arguments: Sequence[str] = (),
    preset_variable: str = "",
) -> Command:
    """Of two indexes pip takes the later, so one among the arguments beats the mirror.

    `users_arguments` are those that the inventory gives. `preset_variable` sets the index among the others.
    """
    mirror = host.settings["environments_pip_index_url"]
    sources.refuse_credentials("environments_pip_index_url", mirror)
    options = ["--no-cache-dir", "--quiet"]
    if mirror:
        options.append(f"--index-url={mirror}")
    request = _read_pip_arguments(arguments, mirror or PYPI)
    downloads = list(request.files)
    for address in request.remote_indexes():
        if any(word == address or word.endswith(f"={address}") for word in users_arguments):
            variable = _USERS_PIP
        elif address == (mirror or PYPI):
            variable = "environments_pip_index_url"
        else:
            variable = preset_variable
        downloads.append(RequiredDownload("pip", address, [variable], request.packages))
    return Command(purpose, [f"{folder}/bin/python", "-m", "pip", "install", *options, *arguments], downloads)


@dataclass
class _PipRequest:
    index: str
    uses_index: bool
    other_indexes: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)
    files: list[RequiredDownload] = field(default_factory=list)

    def remote_indexes(self) -> list[str]:
        places = [self.index, *self.other_indexes] if self.uses_index else self.other_indexes
        return [place for place in places if place == PYPI or sources.is_url(place)]


def _read_pip_arguments(arguments: list[str], default_index: str) -> _PipRequest:
    """The inventory may give any of pip's options among its packages."""
    request, words = _PipRequest(default_index, "--no-index" not in arguments), iter(arguments)
    for word in words:
        option, _, value = word.partition("=")
        if option in ("-i", "--index-url"):
            request.index = value or next(words, "")
        elif option in ("--extra-index-url", "-f", "--find-links"):
            request.other_indexes.append(value or next(words, ""))
        elif url := re.search(r"[\w+]+://.*", word):
            address, _, checksum = url[0].partition("#sha256=")
            request.files.append(RequiredDownload("file", address, [_USERS_PIP], sha256=checksum or None))
        elif option in ("-r", "--requirement", "-c", "--constraint"):
            path = value or next(words, "")
            if sources.is_url(path):
                request.files.append(RequiredDownload("file", path, [_USERS_PIP]))
            request.packages.append(f"{option} {path}")
        elif not word.startswith("-"):
            request.packages.append(word)
    return request

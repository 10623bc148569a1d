"""Have NSS and PAM ask SSSD, through the distribution's own tool."""

from __future__ import annotations

import re

from gpuready.common.errors import InputError
from gpuready.node.effects import output_or_fail
from gpuready.node.work import Work
from gpuready.probe.machine import Machine

_USES_SSSD = r"-?account\s[^#\n]*\bpam_sss\.so"  # without it, everyone in the directory gets in by key
_MAKES_HOMES = r"-?session\s[^#\n]*mkhomedir\.so"
_NSS = [("/etc/nsswitch.conf", rf"{database}:[^#\n]*\bsss\b") for database in ("passwd", "group")]
_NEEDED = {
    "apt": [*_NSS, ("/etc/pam.d/common-account", _USES_SSSD), ("/etc/pam.d/common-session", _MAKES_HOMES)],
    "dnf": [*_NSS, ("/etc/pam.d/password-auth", _USES_SSSD), ("/etc/pam.d/password-auth", _MAKES_HOMES)],
}
_STOCK = {
    *("deny", "env", "faildelay", "keyinit", "limits", "localuser", "permit", "pwquality", "succeed_if", "unix"),
    *("usertype", "oddjob_mkhomedir", "sss", "systemd", "files", "dns", "myhostname", "resolve"),
}


def use_sssd(work: Work, manager: str) -> None:
    machine = work.machine
    if not _lacking(machine, manager) or not work.change("have NSS and PAM ask SSSD, and make a home at first login"):
        return
    machine.environment["DEBIAN_FRONTEND"] = "noninteractive"
    argv = ["pam-auth-update", "--enable", "sss", "mkhomedir"] if manager == "apt" else _authselect(machine)
    output_or_fail(machine.run(*argv), f"{argv[0]} failed")
    if lacking := _lacking(machine, manager):
        raise InputError(
            f"{argv[0]} leaves {', '.join(lacking)} alone, as it does after edits by hand. Add sss to passwd and group "
            "in nsswitch.conf, and pam_sss.so and pam_mkhomedir.so to PAM, and run again."
        )


def _lacking(machine: Machine, manager: str) -> list[str]:
    needed = _NEEDED[manager]
    return sorted({path for path, line in needed if not re.search(rf"(?m)^\s*{line}", machine.optional(path) or "")})


def _authselect(machine: Machine) -> list[str]:
    """--force keeps a copy of the files in /var/lib/authselect/backups."""
    current = machine.run("authselect", "current", "--raw")
    managed = not current.status and current.stdout.strip()
    profile, *features = current.stdout.split() if managed else ["minimal"]
    if profile not in ("sssd", "minimal", "local"):
        raise InputError(f"authselect has the profile {profile}. Add SSSD and with-mkhomedir to it, and run again.")
    argv = ["authselect", "select", "sssd", *dict.fromkeys([*features, "with-mkhomedir"]), "--force"]
    if machine.run("authselect", "check").status if managed else _has_own_modules(machine):
        raise InputError(
            "PAM's files or nsswitch.conf have edits, which authselect would drop. Add sss to passwd and group in "
            "nsswitch.conf, and pam_sss.so and pam_oddjob_mkhomedir.so to password-auth. Or give the edits up with "
            f"`{' '.join(argv)}`."
        )
    return argv


def _has_own_modules(machine: Machine) -> bool:
    """Say whether the files that authselect would replace name more than a fresh system's do."""
    stacks = "\n".join(machine.optional(f"/etc/pam.d/{name}") or "" for name in ("password-auth", "system-auth"))
    lookups = re.findall(r"(?m)^\s*\w+:([^#\n]*)", machine.optional("/etc/nsswitch.conf") or "")
    modules = re.findall(r"(?m)^[^#\n]*\bpam_(\w+)\.so", stacks)
    sources = re.sub(r"\[.*?\]", " ", " ".join(lookups)).split()
    return not _STOCK.issuperset([*modules, *sources])

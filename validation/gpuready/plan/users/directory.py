"""SSSD as a client of the site's LDAP servers, only ever over verified TLS."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass, field

from gpuready.common.errors import InputError
from gpuready.inventory.variables import Settings
from gpuready.plan.model import Host, systems, templates

CONF = "/etc/sssd/sssd.conf"
TRIAL = "/usr/local/libexec/gpuready-try-ldap"  # written before sssd.conf, and so the mark that it is ours
_SSHD_CONFIG = "/etc/ssh/sshd_config"
_LOCAL_USERS = "/etc/passwd"
_PASSWORD = "users_ldap_bind_password"
_PLACEHOLDER = "@PASSWORD@"
_PACKAGES = {
    "apt": ["sssd-ldap", "libnss-sss", "libpam-sss", "ldap-utils", "ca-certificates"],
    "dnf": ["sssd-ldap", "authselect", "oddjob-mkhomedir", "openldap-clients"],
}
_FOR_THE_TRIAL = {"apt": ["ldap-utils", "ca-certificates"], "dnf": ["openldap-clients"]}
_SYSTEMS_CA = {"apt": "/etc/ssl/certs/ca-certificates.crt", "dnf": "/etc/pki/tls/certs/ca-bundle.crt"}
_URI = re.compile(r"ldaps?://(\w[\w.-]*|\[[0-9A-Fa-f:]+\])(:\d{1,5})?/?", re.ASCII)
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----\s[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
_NOT_OPTIONS = re.compile(r"ldap_(uri|search_base|default_.*|tls_(reqcert|cacert.*)|id_use_start_tls|auth_disable.*)")


@dataclass
class DirectoryPlan:
    applies: bool = False
    manager: str = ""
    trial_packages: list[str] = field(default_factory=list)
    ca_path: str = ""
    ca: str = ""  # empty for the system's
    conf: str = ""  # with a placeholder for the password
    passwords: dict[str, str] = field(default_factory=dict)
    writes_conf: bool = False  # SSSD changes the file's mode when it starts, so only its content is compared
    serves_keys: bool = False


def packages(host: Host) -> list[str]:
    return list(_PACKAGES[systems.of(host.system).family.manager]) if host.settings["users_ldap_uris"] else []


def evidence(settings: Settings) -> dict[str, list[str]]:
    if not settings["users_ldap_uris"]:
        return {}
    names = [name for of_manager in _PACKAGES.values() for name in of_manager]
    texts = [_SSHD_CONFIG, _LOCAL_USERS]
    return {"packages": names, "digests": [CONF, TRIAL], "texts": texts, "units": ["sssd", "oddjobd"]}


def plan(host: Host) -> DirectoryPlan:
    settings = host.settings
    if not settings["users_ldap_uris"]:
        if settings["users_ldap_base"]:
            raise InputError("users_ldap_base needs users_ldap_uris, the servers.")
        return DirectoryPlan()
    digests, manager = host.setup.digests, systems.of(host.system).family.manager
    if CONF in digests and TRIAL not in digests:
        raise InputError(f"{CONF} is not ours. To keep it, unset users_ldap_uris here. To replace it, move it away.")
    if CONF not in digests:
        _require_a_local_admin(host)
    ca = _certificates(settings["users_ldap_ca"])
    # A new CA has a new name, so that the old config works until the new one has been tried.
    ca_path = f"/etc/sssd/gpuready-ca-{_digest(ca)[:12]}.pem" if ca else _SYSTEMS_CA[manager]
    conf = templates.render("users", "sssd.conf.j2", {"options": _options(settings, ca_path)})
    password = settings[_PASSWORD] or ""
    return DirectoryPlan(
        applies=True,
        manager=manager,
        trial_packages=_FOR_THE_TRIAL[manager],
        ca_path=ca_path,
        ca=ca,
        conf=conf,
        passwords={_PLACEHOLDER: _PASSWORD} if password else {},
        writes_conf=digests.get(CONF) != _digest(conf.replace(_PLACEHOLDER, password)),
        serves_keys=not re.search(r"(?im)^AuthorizedKeysCommand\s+(?!none)", host.setup.texts.get(_SSHD_CONFIG, "")),
    )


def _require_a_local_admin(host: Host) -> None:
    """From the moment that its packages are installed, PAM asks SSSD about every user who is not local."""
    admin, local = host.system.login_user, host.setup.texts.get(_LOCAL_USERS)
    if local and not any(line.startswith(f"{admin}:") for line in local.splitlines()):
        raise InputError(
            f"Ansible logs in as {admin}, who is not in {_LOCAL_USERS}, and whom SSSD could lock out of ssh and sudo. "
            "Join the directory as a local user who may use sudo."
        )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _certificates(text: str | None) -> str:
    found = _CERTIFICATE.findall(text or "")
    if text and not found:
        raise InputError("users_ldap_ca should be the text of a PEM file, as \"{{ lookup('file', 'ca.pem') }}\" gives.")
    return "".join(f"{certificate}\n" for certificate in found)


def _options(settings: Settings, ca_path: str) -> dict[str, str]:
    uris, groups = settings["users_ldap_uris"], settings["users_ldap_allow_groups"]
    bind_dn, password, own = settings["users_ldap_bind_dn"], settings[_PASSWORD], settings["users_ldap_options"]
    for uri in uris:
        if not _URI.fullmatch(uri):
            raise InputError(f"users_ldap_uris: {uri!r} should look like ldaps://HOST or ldap://HOST:389.")
    if "=" not in (settings["users_ldap_base"] or ""):
        raise InputError("users_ldap_base should say where the users and groups are, such as dc=example,dc=org.")
    if bool(bind_dn) != bool(password):
        raise InputError(f"users_ldap_bind_dn and {_PASSWORD} go together.")
    if not (groups or "access_provider" in own) or any("," in group or not group for group in groups):
        raise InputError(
            "users_ldap_allow_groups should list the groups that may log in. To let the whole directory in, set "
            "`users_ldap_options: {access_provider: permit}`."
        )
    for key in own:
        if not re.fullmatch(r"[a-z][a-z0-9_]*", str(key)) or _NOT_OPTIONS.fullmatch(key):
            raise InputError(f"users_ldap_options cannot set {key!r}. TLS stays verified, and the rest has variables.")
    options = {
        "id_provider": "ldap",
        "ldap_uri": uris,
        "ldap_search_base": settings["users_ldap_base"],
        "ldap_default_bind_dn": bind_dn or None,
        "ldap_default_authtok": password or None,
        "ldap_id_use_start_tls": True,
        "ldap_tls_reqcert": "demand",
        "ldap_tls_cacert": ca_path,
        "access_provider": "simple",
        "simple_allow_groups": groups or None,
        "fallback_homedir": "/home/%u",
        "default_shell": "/bin/bash",
        **own,
    }
    texts = {key: _text(key, value) for key, value in options.items() if value is not None}
    return {**texts, "ldap_default_authtok": _PLACEHOLDER} if password else texts


def _text(key: str, value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    if not text.isprintable() or text != text.strip() or _PLACEHOLDER in text:
        raise InputError(f"SSSD cannot read the value for {key}: it has a line break, or a space at one end.")
    return text

import contextlib

import pytest

from gpuready.common.errors import InputError
from gpuready.node.users import logins
from gpuready.node.work import Work
from gpuready.probe.machine import Machine

ACCOUNT, SESSION = "account [default=bad success=ok] pam_sss.so", "session optional pam_oddjob_mkhomedir.so"


@pytest.fixture
def node(simulate):
    folder = simulate(gpus=0)
    (folder.root / "etc/pam.d").mkdir(parents=True, exist_ok=True)
    (folder.root / "etc/nsswitch.conf").write_text("passwd: files sss\ngroup: files sss\n")
    return folder


def use_sssd(node, manager):
    work = Work(Machine(str(node.root)))
    logins.use_sssd(work, manager)
    return work.changes


def test_a_pam_stack_that_would_let_the_whole_directory_in_is_refused(node):
    (node.root / "etc/pam.d/common-account").write_text(f"#{ACCOUNT}\n")
    (node.root / "etc/pam.d/common-session").write_text(f"{SESSION}\n")
    node.tool("pam-auth-update", "true")
    with pytest.raises(InputError, match="common-account alone"):
        use_sssd(node, "apt")


def authselect(node, current, edited=False):
    select = f"printf '%s\\n' \"# $*\" '{ACCOUNT}' '{SESSION}' >{node.root}/etc/pam.d/password-auth"
    node.tool("authselect", f"case $1 in current) echo {current};; check) exit {3 * edited};; *) {select};; esac")


def test_authselect_keeps_the_sites_features(node):
    authselect(node, "sssd with-faillock")
    assert (len(use_sssd(node, "dnf")), use_sssd(node, "dnf")) == (1, [])
    assert "select sssd with-faillock with-mkhomedir" in (node.root / "etc/pam.d/password-auth").read_text()


def test_a_sites_own_authselect_profile_stays(node):
    authselect(node, "custom/site")
    with pytest.raises(InputError, match="custom/site"):
        use_sssd(node, "dnf")


@pytest.mark.parametrize(
    ("current", "path", "text", "refused"),
    [
        ("sssd", "pam.d/system-auth", "auth required pam_env.so", True),
        ("", "pam.d/system-auth", "auth required pam_env.so\n#auth required pam_duo.so", False),
        ("", "pam.d/system-auth", "account required pam_access.so", True),
        ("", "nsswitch.conf", "passwd: sss files\ngroup: files [SUCCESS=merge] sss # nis", False),
        ("", "nsswitch.conf", "passwd: files nis", True),
    ],
)
def test_authselect_drops_no_edit_by_hand(node, current, path, text, refused):
    authselect(node, current, edited=True)
    (node.root / "etc" / path).write_text(text)
    with pytest.raises(InputError, match="have edits") if refused else contextlib.nullcontext():
        use_sssd(node, "dnf")
    assert (node.root / "etc/pam.d/password-auth").exists() != refused

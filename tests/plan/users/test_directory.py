import configparser
import hashlib

import pytest

from gpuready.common.errors import InputError
from gpuready.plan.users import directory
from tests.builders import host
from tests.role_files import role_files

CA = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----"
SITE = {"uris": ["ldap://a.test", "ldaps://b.test:636"], "base": "dc=test", "allow_groups": ["ml", "Domain Users"]}
BIND = {"bind_dn": "cn=reader,dc=test", "bind_password": "s3cret {{ $x #"}


def settings(**given):
    return {f"users_ldap_{key}": value for key, value in {**SITE, **given}.items()}


def domain(text):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    return dict(parser["domain/ldap"])


def test_tls_is_verified_and_the_password_is_in_no_plan(plans):
    plan = plans(**settings(ca=CA, **BIND, options={"ldap_schema": "rfc2307bis"}))["nv1"]
    files = role_files("users", "ldap", users_plan=plan)
    options = domain(files[directory.CONF]["content"])
    assert (options["ldap_tls_reqcert"], options["ldap_id_use_start_tls"]) == ("demand", "True")
    assert files[options["ldap_tls_cacert"]]["content"] == f"{CA}\n"
    assert (options["simple_allow_groups"], options["ldap_schema"]) == ("ml,Domain Users", "rfc2307bis")
    assert files[directory.CONF]["validate"][0] in files
    assert "s3cret" not in repr(plan)


def test_only_another_config_or_password_is_written_again():
    node = host("n1", **settings(**BIND))
    written = directory.plan(node).conf.replace("@PASSWORD@", BIND["bind_password"])
    node.setup.digests.update({directory.CONF: hashlib.sha256(written.encode()).hexdigest(), directory.TRIAL: "a"})
    assert not directory.plan(node).writes_conf
    node.settings["users_ldap_bind_password"] = "new"
    assert directory.plan(node).writes_conf


def test_a_sites_own_sssd_and_key_command_stay():
    node = host("n1", **settings())
    node.setup.texts["/etc/ssh/sshd_config"] = "#AuthorizedKeysCommand none\n"
    assert directory.plan(node).serves_keys
    node.setup.texts["/etc/ssh/sshd_config"] += "AuthorizedKeysCommand /usr/bin/own\n"
    assert not directory.plan(node).serves_keys
    node.setup.digests[directory.CONF] = "a"
    with pytest.raises(InputError, match="is not ours"):
        directory.plan(node)


def test_a_key_command_in_a_sites_drop_in_comes_first(plans):
    files = role_files("users", "ldap", users_plan=plans(**settings())["nv1"])
    (ours,) = (path for path in files if "sshd_config.d" in path)
    assert ours > "/etc/ssh/sshd_config.d/site.conf"


def test_an_admin_from_another_directory_client_is_not_locked_out():
    node = host("n1", **settings())
    node.system.login_user = "ada"
    node.setup.texts["/etc/passwd"] = "root:x:0:0\nadam:x:1000:1000\n"
    assert "/etc/passwd" in directory.evidence(node.settings)["texts"]
    with pytest.raises(InputError, match="logs in as ada"):
        directory.plan(node)
    node.setup.digests.update({directory.CONF: "a", directory.TRIAL: "a"})  # it is our SSSD that has let them in
    assert directory.plan(node).applies
    node.setup.digests.clear()
    node.setup.texts["/etc/passwd"] += "ada:x:1001:1001\n"
    assert directory.plan(node).applies


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"options": {"ldap_tls_reqcert": "never"}}, "TLS stays verified"),
        ({"options": {"ldap_id_use_start_tls": False}}, "TLS stays verified"),
        ({"options": {"x = 1\nldap_tls_reqcert": "never"}}, "TLS stays verified"),
        ({"base": "dc=test\nldap_tls_reqcert = never"}, "line break"),
        ({**BIND, "bind_password": "s3cret\n"}, "line break"),
        ({"bind_dn": "cn=reader"}, "go together"),
        ({"uris": ["a.test"]}, "should look like"),
        ({"uris": []}, "needs users_ldap_uris"),
        ({"base": None}, "users_ldap_base"),
        ({"ca": "files/ca.pem"}, "text of a PEM file"),
        ({"allow_groups": []}, "groups that may log in"),
    ],
)
def test_bad_input(given, said):
    with pytest.raises(InputError, match=said) as error:
        directory.plan(host("n1", **settings(**given)))
    assert "s3cret" not in str(error.value)

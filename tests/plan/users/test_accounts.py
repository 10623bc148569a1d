import base64
import json
import shutil

import pytest

from gpuready.common import serde
from gpuready.common.errors import InputError
from gpuready.inventory.variables import COLLECTION, read_yaml
from gpuready.node.users import accounts
from gpuready.plan.model import task_steps
from gpuready.plan.users import ids, users_role
from tests.builders import host
from tests.plan.users.conftest import has
from tests.role_files import _evaluated

KEY = "ssh-ed25519 " + base64.b64encode(b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + b"k" * 32).decode()
ADA = {"name": "ada"}


def uids(planned, name="ada"):
    return {user.uid for plan in planned.values() for user in plan.users if user.name == name}


def only(*names):
    def leave_out(hosts):
        for name in hosts.keys() - set(names):
            hosts[name].snapshot = None

    return leave_out


def test_a_cluster_without_users_is_asked_and_given_nothing(plans):
    assert users_role.evidence(host("n1")) == {}
    for plan in plans().values():
        assert (plan.users, plan.groups, plan.packages, plan.ldap.applies) == ([], {}, [], False)


def test_a_chosen_uid_is_free_on_every_host_and_in_the_directory_and_is_kept(plans):
    first, second, third, _ = ids.candidates("ada")

    def occupy(hosts):
        has(hosts["nv2"], groups={"other": first})
        has(hosts["ctl"], users={"remote": second}, local=False)

    assert uids(plans(occupy, users_accounts=[ADA])) == {third}
    plans()
    assert uids(plans(only("nv1"), users_accounts=[{"name": "abe"}, ADA])) == {third}


def test_the_hosts_remember_if_the_stored_state_is_lost(plans, tmp_path):
    def made(hosts):
        has(hosts["nv1"], {"ada": 31000}, {"ada": 31000, "lab": 32000})
        ledger = {"users": {"ada": {"name": "ada", "uid": 31000, "gid": 31000}}, "groups": {"lab": 32000}}
        hosts["nv1"].setup.texts[accounts.LEDGER] = json.dumps(ledger)

    plans(users_accounts=[ADA])
    shutil.rmtree(tmp_path)
    planned = plans(made, users_accounts=[ADA], users_groups=[{"name": "lab"}])
    assert (uids(planned), planned["ctl"].groups) == ({31000}, {"lab": 32000})


def test_the_uid_of_someone_who_has_left_is_not_chosen_again(plans):
    wanted, other, *_ = ids.candidates("ada")
    plans(users_accounts=[{"name": "old", "uid": wanted}])
    assert uids(plans(users_accounts=[ADA])) == {other}


def test_a_run_on_some_hosts_cannot_give_a_second_uid(plans):
    plans(users_accounts=[{**ADA, "uid": 2000}])
    with pytest.raises(InputError, match="ada has had the id 2000"):
        plans(only("nv1"), users_accounts=[{**ADA, "uid": 2001}])
    assert uids(plans(users_accounts=[{**ADA, "uid": 2001}])) == {2001}


def test_an_account_made_by_hand_is_managed_once_its_uid_is_given_and_keeps_its_group(plans):
    planned = plans(lambda hosts: has(hosts["ctl"], {"ada": (2000, 100)}), users_accounts=[{**ADA, "uid": 2000}])
    assert {(user.uid, user.gid) for plan in planned.values() for user in plan.users} == {(2000, 100)}


def test_an_account_made_by_hand_gets_no_strangers_group_on_another_host(plans):
    def prepare(hosts):
        has(hosts["ctl"], {"ada": (2000, 1002)})
        hosts["ctl"].setup.texts["/etc/group"] = "staff:x:1002:\n"
        hosts["nv1"].setup.texts["/etc/group"] = f"{there}:x:1002:\n"

    there, users = "docker", [{"name": "ada", "uid": 2000}]
    with pytest.raises(InputError, match="on nv1 is the group docker"):
        plans(prepare, users_accounts=users)
    there = "staff"
    assert plans(prepare, users_accounts=users)["nv1"].users[0].gid == 1002


@pytest.mark.parametrize(
    ("there", "entry", "said"),
    [
        ({"users": {"ada": 1500}}, {}, "the user ada exists with UID 1500"),
        ({"users": {"ada": 1500}}, {"state": "absent"}, "the user ada exists with UID 1500"),
        ({"users": {"ada": 1500}}, {"uid": 2000}, "the user ada exists with UID 1500"),
        ({"users": {"bob": 2000}}, {"uid": 2000}, "the user bob has UID 2000"),
        ({"users": {"bob": 2000}, "local": False}, {"uid": 2000}, "the user bob has UID 2000"),
        ({"users": {"ada": 2000}, "local": False}, {"uid": 2000}, "ada comes from a directory"),
        ({"groups": {"ada": 1500}}, {}, "the group ada exists with GID 1500"),
        ({"groups": {"staff": 2000}}, {"uid": 2000}, "the group staff has GID 2000"),
        ({"groups": {"lab": 1500}}, {}, "the group lab exists with GID 1500"),
        ({"groups": {"staff": 3000}}, {}, "the group staff has GID 3000"),
    ],
)
def test_a_clash_on_one_host_stops_the_run(plans, tmp_path, there, entry, said):
    given = {"users_accounts": [{**ADA, **entry}], "users_groups": [{"name": "lab", "gid": 3000}]}
    with pytest.raises(InputError, match=f"nv2: .*{said}"):
        plans(lambda hosts: has(hosts["nv2"], **there), **given)
    assert not (tmp_path / "hardware").exists()


@pytest.mark.parametrize(
    ("users", "said"),
    [
        ([{"name": "-rf"}], "must start with a letter"),
        ([{"name": "a:b"}], "must start with a letter"),
        ([{"name": "ada\n"}], "must start with a letter"),
        ([{"name": "slurm"}], "the base role uses"),
        ([{"name": "root"}], "root"),
        ([{**ADA, "uid": 0}], "must be from 1000"),
        ([{**ADA, "uid": 65534}], "must be from 1000"),
        ([ADA, ADA], "ada twice"),
        ([{**ADA, "uid": 2000}, {"name": "bob", "uid": 2000}], "2000 twice"),
        ([{**ADA, "groups": ["labb"]}], "Did you mean lab"),
        ([{**ADA, "ssh_keys": [KEY[:-8]]}], "ssh key 1 of ada"),
        ([{**ADA, "ssh_keys": [KEY, "~/.ssh/id.pub"]}], "ssh key 2 of ada"),
        ([{"name": "admin", "uid": 1000, "state": "absent"}], "cannot be locked"),
    ],
)
def test_bad_input(plans, users, said):
    with pytest.raises(InputError, match=said):
        plans(users_accounts=users, users_groups=[{"name": "lab"}])


def test_a_private_key_is_not_shown(plans):
    with pytest.raises(InputError) as error:
        plans(users_accounts=[{**ADA, "ssh_keys": ["-----BEGIN OPENSSH PRIVATE KEY-----\nsecret"]}])
    assert "secret" not in str(error.value)


def test_a_file_of_keys_with_options_and_windows_line_ends(plans):
    limited = f'from="10.0.0.0/8",no-pty {KEY} Ada Ö'
    (user,) = plans(users_accounts=[{**ADA, "ssh_keys": [f"# hers\r\n{KEY}\r\n\r\n{limited}\r\n", KEY]}])["nv1"].users
    assert user.ssh_keys == [KEY, limited]


def test_hosts_cannot_disagree_on_a_uid(plans):
    def differ(hosts):
        hosts["nv2"].settings["users_accounts"][0]["uid"] = 2001

    with pytest.raises(InputError, match="nv2 gives ada another id"):
        plans(differ, users_accounts=[{**ADA, "uid": 2000}])


def test_only_our_slurmdbd_gets_those_whom_the_inventory_puts_nowhere_else(plans):
    users = [ADA, {"name": "bob"}, {"name": "eve", "uid": 2000, "state": "absent"}]
    placed = {"accounting_enabled": True, "accounting_users": [{"name": "bob", "accounts": ["root"]}]}
    planned = plans(users_accounts=users, **placed)
    assert (planned["ctl"].slurm_users, planned["nv1"].slurm_users) == (["ada"], [])
    assert plans(users_accounts=users, users_slurm_account="", **placed)["ctl"].slurm_users == []
    assert plans(users_accounts=users, accounting_enabled=False)["ctl"].slurm_users == []


def test_only_the_file_server_may_make_a_home_on_its_own_disk():
    shared = {"shared_storage_server": "ctl", "shared_storage_exports": ["/home/"]}
    assert [users_role._mounts(host(name, **shared)) for name in ("ctl", "nv1")] == [[], ["/home"]]


def test_the_roles_tasks_hand_the_plan_to_the_host(plans):
    plan = plans(users_accounts=[{**ADA, "ssh_keys": [KEY]}], profiles_scratch="/scratch/u_{user}/work")["ctl"]
    files = [COLLECTION / f"roles/users/tasks/{name}.yml" for name in ("local", "keys", "for_jobs")]
    tasks = [task for file in files for task in read_yaml(file)]
    given = [step for task in tasks for step in task.get("gpuready.cluster.steps", {}).get("steps", [])]
    make, authorize, scratch, join = task_steps.load(_evaluated(given, {"users_plan": serde.dump(plan)}))
    assert (make.users, authorize.users[0].ssh_keys) == (plan.users, [KEY])
    assert (scratch.users[0].scratch, join.names, join.account) == ("/scratch/u_ada", ["ada"], "users")

import pytest

from gpuready.common.errors import InputError
from gpuready.inventory import variables
from gpuready.node.slurm import accounting_records
from gpuready.node.slurm.accounting_records import AccountedJob, Entry, StoredRecords
from gpuready.plan.accounting import entries as accounting_entries


def held():
    return StoredRecords(
        qos=[Entry("normal"), Entry("fast")],
        accounts=[
            Entry("root"),
            Entry("top", fields={"Parent": "root", "Description": "bob`s"}, limits={"GrpTRES": {"gres/gpu": 4}}),
            Entry("sub", fields={"Parent": "top", "QOS": "fast,normal"}),
        ],
        users=[Entry("ada", "top"), Entry("ada", "sub")],
        default_accounts={"ada": "top"},
        resources=["gres/gpu"],
    )


def changes(jobs=(), **given):
    settings = variables.settings("ctl", {f"accounting_{key}": value for key, value in given.items()})
    return accounting_records.changes(accounting_entries.wanted(settings), held(), "c", jobs)


def texts(**given):
    return [change.text for change in changes(**given)]


def gone(*names, **more):
    return [{"name": name, "state": "absent", **more} for name in names]


def test_what_agrees_or_is_not_declared_is_no_change():
    accounts = [
        {"name": "top", "description": "Bob's", "max_gpus": {"total": 4, "h100": -1}},
        {"name": "sub", "qos": ["normal", "fast"]},
        *gone("never"),
    ]
    assert texts(accounts=accounts, users=[{"name": "ada", "accounts": ["sub"]}, *gone("eve")], qos=gone("x")) == []


def test_what_is_needed_comes_first():
    assert texts(
        users=[{"name": "bob", "accounts": ["leaf", "new"], "default_account": "new"}],
        accounts=[{"name": "leaf", "parent": "new", "qos": ["q"]}, {"name": "new"}],
        qos=[{"name": "q"}],
    ) == [
        "add qos q",
        "add account new",
        "add account leaf Parent=new",
        "account leaf: QOS none -> q",
        "add user bob in leaf",
        "add user bob in new",
        "user bob: DefaultAccount leaf -> new",
    ]


def test_a_limit_is_cleared_and_a_new_type_waits_for_slurmctld():
    found = changes(accounts=[{"name": "top", "max_gpus": {"total": -1, "h100": 0}}])
    assert [(change.argv[-1], change.waits) for change in found] == [
        ("GrpTRES=gres/gpu=-1", False),
        ("GrpTRES=gres/gpu:h100=0", True),
    ]


def test_deletions_go_from_the_leaves_and_wait_for_a_controller_that_is_down():
    given = {"users": gone("ada"), "accounts": gone("top", "sub"), "qos": gone("fast")}
    assert texts(**given) == [
        "delete user ada in sub, top",
        "delete account sub",
        "delete account top",
        "delete qos fast",
    ]
    assert all(change.waits for change in changes(jobs=None, **given))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"accounts": gone("top")}, "in use by ada, sub"),
        ({"qos": gone("fast")}, "in use by sub"),
        ({"users": gone("ada"), "jobs": [AccountedJob("7", "ada", "sub", "normal", True)]}, "has the job 7"),
        ({"users": gone("ada"), "jobs": [AccountedJob("7", "ada", "", "", False)]}, "has the job 7"),
        ({"users": gone("ada", accounts=["top"])}, "Give it a default_account"),
        ({"users": [{"name": "bob", "accounts": ["subs"]}]}, "Did you mean sub"),
        ({"users": [{"name": "bob", "accounts": ["sub"], "default_account": "top"}]}, "is not in top"),
        ({"accounts": [{"name": "top", "qos": ["slow"]}]}, "needs the QOS slow"),
    ],
)
def test_refusals(given, cause):
    with pytest.raises(InputError, match=cause):
        changes(**given)


def test_a_job_in_another_account_does_not_keep_a_user_in_this_one():
    jobs = [AccountedJob("7", "ada", "top", "normal", False)]
    assert texts(users=gone("ada", accounts=["sub"]), jobs=jobs) == ["delete user ada in sub"]


def test_shares_are_given_to_the_new_and_changed_on_the_old():
    new, old = changes(accounts=[{"name": "new", "shares": 1}, {"name": "top", "shares": 30}])
    assert new.argv == ["add", "account", "name=new", "cluster=c", "Fairshare=1"]
    assert old.argv == ["modify", "account", "where", "name=top", "cluster=c", "set", "Fairshare=30"]
    with pytest.raises(InputError, match="shares must be from 0"):
        changes(users=[{"name": "ada", "accounts": ["top"], "shares": -1}])


@pytest.mark.parametrize(
    ("ours", "accounts", "moved"), [("ada", ["sub"], True), ("ada", ["sub", "top"], False), ("bob", ["sub"], False)]
)
def test_a_user_of_ours_who_is_given_accounts_is_no_longer_charged_to_the_interim_one(ours, accounts, moved):
    given = {"users_accounts": [{"name": ours}], "accounting_users": [{"name": "ada", "accounts": accounts}]}
    wanted = accounting_entries.wanted(variables.settings("ctl", {**given, "users_slurm_account": "top"}))
    found = [change.text for change in accounting_records.changes(wanted, held(), "c", [])]
    assert found == ["user ada: DefaultAccount top -> sub"] * moved

"""The plan between preflight and the later tasks."""

from gpuready.actions import packed_plan
from gpuready.inventory.state import State
from gpuready.plan.cluster import planner
from tests.builders import cluster_hosts


def test_it_comes_back_whole_and_a_task_reads_only_the_hosts_that_it_asks_for(tmp_path):
    plan = planner.plan(cluster_hosts(), State(tmp_path))
    packed = packed_plan.pack(plan)
    assert packed_plan.unpack(packed) == plan
    for field in ("records", "environments", "connections"):
        packed[field]["nv2"] = "not even JSON"
        assert getattr(packed_plan.unpack(packed), field)["nv1"] == getattr(plan, field)["nv1"]

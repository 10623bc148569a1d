"""The cluster's plan as it goes from preflight to the later tasks, in a registered variable.

Every task on every host reads it, and most want one host's part of a thousand. So each such part is a text of its own.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, get_args

from gpuready.common import serde
from gpuready.plan.model import Cluster

_BY_HOST = ("records", "environments", "connections", "later_connections")


def pack(plan: Cluster | None) -> dict[str, Any]:
    if not plan:
        return {}
    shared = serde.dump(plan)
    by_host = {field: {name: json.dumps(part) for name, part in shared[field].items()} for field in _BY_HOST}
    return {"shared": json.dumps({**shared, **{field: {} for field in _BY_HOST}}), **by_host}


def unpack(packed: Mapping[str, Any]) -> Cluster:
    plan = serde.load(Cluster, json.loads(packed["shared"]), "the plan")
    for field in _BY_HOST:
        _, kind = get_args(serde.field_types(Cluster)[field])
        setattr(plan, field, serde.OnDemand(kind, packed[field], f"the plan.{field}"))
    return plan

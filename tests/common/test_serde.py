import re
from dataclasses import dataclass, field
from typing import Optional

import pytest

from gpuready.common import serde
from gpuready.common.errors import InputError


@dataclass
class Port:
    name: str
    gbps: Optional[float] = None
    lanes: list[int] = field(default_factory=list)
    errors: dict[str, Optional[int]] = field(default_factory=dict)


def test_values_load_into_containers_of_their_own():
    data = {"name": "a", "gbps": 400, "lanes": [1, 2], "errors": {"symbol": 3, "link": None}, "later": 1}
    port = serde.load(Port, data, "port")
    data["lanes"].clear()
    data["errors"].clear()
    assert port == Port("a", 400, [1, 2], {"symbol": 3, "link": None})


@pytest.mark.parametrize(
    ("wrong", "complaint"),
    [
        ({"name": None}, "port.name should be of type str, not None"),
        ({"gbps": "400"}, "port.gbps should be of type float"),
        ({"lanes": [1, None]}, "port.lanes[1] should be of type int"),
        ({"lanes": {}}, "port.lanes should be of type list"),
        ({"errors": {"link": 1.5}}, "port.errors.link should be of type int"),
    ],
)
def test_a_wrong_type_is_named_by_its_path(wrong, complaint):
    with pytest.raises(InputError, match=re.escape(complaint)):
        serde.load(Port, {"name": "a", **wrong}, "port")

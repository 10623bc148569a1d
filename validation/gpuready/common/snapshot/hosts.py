"""The kinds of host that a rule may apply to. They stand apart so that the health check loads no host facts."""

from enum import Enum, auto


class Hosts(Enum):
    ALL = auto()
    IN_SLURM = auto()
    WITH_USERS = auto()  # those with jobs or logins
    WITH_JOBS = auto()
    WITH_LOGINS = auto()
    NONE = auto()

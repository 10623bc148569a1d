"""The facts about a host that matter to jobs. A new fact is one row.

The probe reads each row, peers.host compares it among like nodes, and node.host applies its rules. A fact's name is its
key in snapshots, so it stays. No row may read what could be a secret.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto

from gpuready.common.snapshot.hosts import Hosts

ABSENT = "absent"


class Source(Enum):
    """Where a value comes from, and what a row's `where` then is."""

    KERNEL = auto()  # a file, which not every kernel has
    FILES = auto()  # patterns of files, of which comments are left out
    NAMES = auto()  # a directory: its files, each with a digest
    MODE = auto()  # a path: its type and mode, as ls shows them
    PRESENCE = auto()  # a path
    LINK = auto()  # a path: the file that it leads to
    PACKAGES = auto()  # a regular expression for their names
    SLURMD_LIMIT = auto()  # a hard limit in /proc/PID/limits, which jobs inherit
    UNITS = auto()  # a state: the services that are in it
    INTERFACE = auto()  # a file in sysfs of the interface that has the default route
    COMMAND = auto()  # one that changes nothing


class Among(Enum):
    LIKE_NODES = auto()
    COMPUTE_NODES = auto()  # whatever their hardware
    NONE = auto()  # another check compares it


@dataclass(frozen=True)
class Rule:
    """What is bad even if every node has it."""

    is_bad: Callable[[str], bool]
    harm: str
    fix: str
    fails_on: Hosts = Hosts.NONE
    warns_on: Hosts = Hosts.WITH_USERS


@dataclass(frozen=True)
class Fact:
    name: str
    source: Source
    where: str
    pick: str = ""  # a regular expression: the value is what it finds
    is_set: bool = False  # the value is a list with commas, in no order
    slack: float = 0  # numbers this near each other are alike, as those that follow from the size of memory are
    among: Among = Among.LIKE_NODES
    rules: tuple[Rule, ...] = ()  # the first that applies is reported
    raise_to: int | None = None  # for a sysctl whose rules set a least value: the base role gives it this


def _below(least: int) -> Callable[[str], bool]:
    return lambda value: any(word.isdigit() and int(word) < least for word in value.replace(",", " ").split())


def _sysctl(name: str, *rules: Rule, slack: float = 0, among: Among = Among.LIKE_NODES) -> Fact:
    return Fact(name, Source.KERNEL, f"/proc/sys/{name.replace('.', '/')}", slack=slack, among=among, rules=rules)


def _set(name: str, value: object) -> str:
    return f"Run `sysctl -w {name}='{value}'`, and correct the line in /etc/sysctl.conf or /etc/sysctl.d that set it."


def _sysctl_at_least(name: str, fails: int, warns: int, usual: int, harm: str, slack: float = 0) -> Fact:
    fix = _set(name, usual)
    fact = _sysctl(name, Rule(_below(fails), harm, fix, Hosts.WITH_JOBS), Rule(_below(warns), harm, fix), slack=slack)
    return replace(fact, raise_to=usual)


def _slurmd_limit(what: str, setting: str, fails: int = 0, warns: int = 0, slack: float = 0) -> Fact:
    harm = "jobs inherit that, and cannot raise it"
    fix = f"Raise {setting} in slurmd's unit, which `systemctl cat slurmd` shows, and restart slurmd."
    rules = (Rule(_below(fails), harm, fix, Hosts.WITH_JOBS), Rule(_below(warns), harm, fix))
    return Fact(f"slurmd's limit on {what}", Source.SLURMD_LIMIT, f"Max {what}", slack=slack, rules=rules)


def _login_limit(item: str, least: int) -> Fact:
    fix = "Raise it in /etc/security/limits.conf or limits.d."
    rule = Rule(_below(least), "Slurm passes a login's limits on to its jobs, and training needs more", fix)
    pick = rf"^\*\s+(?:hard|-)\s+{item}\s+(\d+)"
    return Fact(f"all users' {item} limit", Source.FILES, _LIMITS, pick, True, among=Among.NONE, rules=(rule,))


def _device(path: str, numbers: str) -> Fact:
    fix = f"Run `rm -f {path}; mknod -m 666 {path} c {numbers}`."
    rule = Rule(lambda mode: mode[:1] + mode[7:9] != "crw", "all users need that device", fix, Hosts.ALL)
    return Fact(path, Source.MODE, path, rules=(rule,))


def _for_all(path: str, access: str, may_be_absent: bool = False) -> Fact:
    def is_bad(mode: str) -> bool:
        return not may_be_absent if mode == ABSENT else not set(access) <= set(mode[7:].replace("t", "x"))

    fix = f"Restore it if it is gone, and run `chmod a+{access} {path}`."
    return Fact(path, Source.MODE, path, rules=(Rule(is_bad, "users' programs need it", fix, Hosts.WITH_USERS),))


def _no_login(path: str) -> Fact:
    fix = f"Delete {path}, unless maintenance or a shutdown is under way."
    rule = Rule(lambda found: found != ABSENT, "only root can log in", fix, Hosts.WITH_LOGINS)
    return Fact(path, Source.PRESENCE, path, rules=(rule,))


def _packages(name: str, pattern: str) -> Fact:
    return Fact(f"the set of {name} packages", Source.PACKAGES, pattern, is_set=True)


def _has_few_ports(value: str) -> bool:
    low, high = map(int, value.split())
    return high - low < 1000


_LIMITS = "/etc/security/limits.conf /etc/security/limits.d/*.conf"
_NEEDED_SERVICES = r"(sssd|nslcd|winbind|autofs|lnet|beegfs-client|gpfs|openibd)\.service"
_NO_THREADS = "data loaders and NCCL cannot start their processes and threads"
_NO_FILES = "data loaders run out of open files"
_STRICT = Rule(
    lambda value: value == "2",
    "a process that has loaded CUDA or ROCm may be refused memory, or a fork, while plenty is free",
    _set("vm.overcommit_memory", 0),
    warns_on=Hosts.WITH_JOBS,
)

FACTS = (
    # Memory and CPUs. node.settings has the kernel's command line, the governor and transparent huge pages.
    _sysctl("vm.overcommit_memory", _STRICT, among=Among.NONE),
    replace(
        _sysctl_at_least("vm.max_map_count", 4096, 32768, 1048576, "PyTorch cannot map its libraries and tensors"),
        among=Among.NONE,
    ),
    *map(_sysctl, ("vm.overcommit_ratio", "vm.swappiness", "vm.panic_on_oom", "vm.dirty_ratio")),
    _sysctl("vm.min_free_kbytes", slack=0.25),
    _sysctl("vm.nr_hugepages"),
    Fact("swap in KiB", Source.KERNEL, "/proc/meminfo", r"^SwapTotal:\s+(\d+)", slack=0.1),
    Fact("the list of online CPUs", Source.KERNEL, "/sys/devices/system/cpu/online"),
    Fact("the list of NUMA nodes", Source.KERNEL, "/sys/devices/system/node/has_cpu"),
    Fact("the CPU's top kHz", Source.KERNEL, "/sys/devices/system/cpu/cpu0/cpufreq/scaling_max_freq", slack=0.1),
    Fact("intel_pstate's no_turbo", Source.KERNEL, "/sys/devices/system/cpu/intel_pstate/no_turbo"),
    Fact("the CPU's boost", Source.KERNEL, "/sys/devices/system/cpu/cpufreq/boost"),
    Fact("the clock source", Source.KERNEL, "/sys/devices/system/clocksource/clocksource0/current_clocksource"),
    # Limits
    _sysctl_at_least("kernel.pid_max", 2048, 16384, 4194304, _NO_THREADS),
    _sysctl_at_least("kernel.threads-max", 1024, 4096, 1048576, _NO_THREADS, slack=0.25),
    _sysctl_at_least("fs.file-max", 8192, 32768, 9223372036854775807, _NO_FILES, slack=0.25),
    _sysctl_at_least("fs.nr_open", 1024, 16384, 1048576, _NO_FILES),
    *map(_sysctl, ("kernel.shmmax", "kernel.shmall", "kernel.shmmni", "kernel.sem", "fs.aio-max-nr")),
    *map(_sysctl, ("fs.inotify.max_user_instances", "kernel.yama.ptrace_scope", "kernel.perf_event_paranoid")),
    *map(_sysctl, ("kernel.randomize_va_space", "kernel.io_uring_disabled", "kernel.unprivileged_userns_clone")),
    _sysctl("kernel.apparmor_restrict_unprivileged_userns"),
    _sysctl("user.max_user_namespaces", slack=0.25),
    _slurmd_limit("open files", "LimitNOFILE", 2048, 4096),
    _slurmd_limit("processes", "LimitNPROC", 128, 2048, slack=0.25),
    _slurmd_limit("address space", "LimitAS", 8 << 30, 1 << 46),
    _slurmd_limit("data size", "LimitDATA", 1 << 30, 1 << 38),
    _slurmd_limit("file size", "LimitFSIZE", 1 << 30, 1 << 38),
    _slurmd_limit("cpu time", "LimitCPU", 3600, 1 << 25),
    _slurmd_limit("stack size", "LimitSTACK", 0, 2 << 20),
    _slurmd_limit("locked memory", "LimitMEMLOCK", slack=0.25),  # job.limits judges what a job gets
    Fact(
        "slurmd's TasksMax",
        Source.COMMAND,
        "systemctl show --property=TasksMax --value slurmd.service",
        slack=0.25,
        rules=(Rule(_below(512), _NO_THREADS, "Set TasksMax=infinity in slurmd's unit.", warns_on=Hosts.WITH_JOBS),),
    ),
    Fact("limits.conf", Source.FILES, _LIMITS, r"^.+$", is_set=True),
    _login_limit("nofile", 1024),
    _login_limit("nproc", 256),
    # The network
    Fact("the default route's MTU", Source.INTERFACE, "mtu", among=Among.COMPUTE_NODES),
    Fact("the default route's speed in Mbit/s", Source.INTERFACE, "speed"),
    Fact("the default route's duplex", Source.INTERFACE, "duplex"),
    _sysctl(
        "net.ipv4.ip_local_port_range",
        Rule(_has_few_ports, "srun and NCCL run out of ports", _set("net.ipv4.ip_local_port_range", "32768 60999")),
    ),
    _sysctl_at_least("net.core.somaxconn", 0, 128, 4096, "ranks that connect at once are turned away"),
    *map(_sysctl, ("net.core.rmem_max", "net.core.wmem_max", "net.ipv4.tcp_window_scaling")),
    *map(_sysctl, ("net.ipv4.tcp_congestion_control", "net.ipv4.tcp_mtu_probing", "net.ipv4.conf.all.rp_filter")),
    *map(_sysctl, ("net.ipv4.conf.all.arp_ignore", "net.ipv4.conf.all.arp_announce", "net.ipv6.conf.all.disable_ipv6")),
    _sysctl("net.ipv4.neigh.default.gc_thresh3"),
    Fact("the set of name servers", Source.FILES, "/etc/resolv.conf", r"^nameserver\s+(\S+)", is_set=True),
    Fact("nsswitch.conf", Source.FILES, "/etc/nsswitch.conf", r"^(?:passwd|group|hosts):.*", is_set=True),
    Fact(
        "localhost in /etc/hosts",
        Source.FILES,
        "/etc/hosts",
        r"^(\S+)(?=\s).*\slocalhost(?!\S)",
        is_set=True,
        rules=(
            Rule(
                lambda found: any(a != ABSENT and not a.startswith(("127.", "::1", "fe80")) for a in found.split(", ")),
                "ranks that meet at localhost go to another address",
                "In /etc/hosts, give localhost only 127.0.0.1 and ::1.",
            ),
        ),
    ),
    Fact("ufw", Source.FILES, "/etc/ufw/ufw.conf", r"^ENABLED=\w+"),
    Fact("the set of running firewalls", Source.UNITS, "active", r"^(firewalld|nftables|ip6?tables)\.service", True),
    # Security and services
    Fact("SELinux's enforce", Source.FILES, "/sys/fs/selinux/enforce"),
    Fact("AppArmor", Source.KERNEL, "/sys/module/apparmor/parameters/enabled"),
    Fact("FIPS mode", Source.KERNEL, "/proc/sys/crypto/fips_enabled"),
    Fact(
        "the set of failed services for users, mounts and the fabric",
        Source.UNITS,
        "failed",
        f"^{_NEEDED_SERVICES}",
        is_set=True,
        rules=(
            Rule(
                lambda found: found != ABSENT,
                "jobs may not find their user, files or peers",
                "`journalctl -u NAME` says why. Restart it or, if it is not needed, disable it and reset-failed.",
            ),
        ),
    ),
    Fact("the set of failed services", Source.UNITS, "failed", r"^((?:nvidia|rpc|nfs|rdma|docker)\S*)\.service", True),
    Fact(
        "the set of running services that bear on jobs",
        Source.UNITS,
        "active",
        r"^(sssd|nslcd|nscd|winbind|autofs|irqbalance|tuned|systemd-oomd|earlyoom|fapolicyd|gdm3?|lightdm)\.service",
        is_set=True,
    ),
    *map(_no_login, ("/etc/nologin", "/run/nologin")),
    # What every program starts with
    _device("/dev/null", "1 3"),
    _device("/dev/zero", "1 5"),
    *(_for_all(path, "r") for path in ("/dev/urandom", "/dev/random", "/etc/passwd", "/etc/group")),
    *(_for_all(f"/etc/{name}", "r", True) for name in ("hosts", "resolv.conf", "nsswitch.conf", "ld.so.cache")),
    *(_for_all(path, "x") for path in ("/", "/etc", "/dev", "/usr/bin", "/usr/lib", "/bin/sh", "/usr/bin/env")),
    *(_for_all(path, "x", may_be_absent=True) for path in ("/bin/bash", "/run/munge")),
    *(Fact(path, Source.MODE, path) for path in ("/dev/fuse", "/dev/ptmx", "/dev/infiniband/rdma_cm", "/usr/bin/gcc")),
    *(Fact(path, Source.MODE, path) for path in ("/usr/bin/newuidmap", "/usr/bin/fusermount3", "/etc/profile")),
    *(Fact(f"the target of {path}", Source.LINK, path) for path in ("/bin/sh", "/usr/bin/python3", "/usr/local/cuda")),
    Fact("the time zone", Source.COMMAND, "env -u TZ date +%z", among=Among.COMPUTE_NODES),
    Fact("the locale", Source.FILES, "/etc/locale.conf /etc/default/locale", r"^(?:LANG|LC_ALL)=.*", is_set=True),
    Fact("the umask", Source.FILES, "/etc/login.defs", r"^UMASK\s+(\d+)"),
    Fact("/etc/ld.so.preload", Source.FILES, "/etc/ld.so.preload", r"[^\s:]+", is_set=True),
    Fact("the loader's path", Source.FILES, "/etc/ld.so.conf /etc/ld.so.conf.d/*.conf", r"^/\S+", is_set=True),
    Fact("/etc/environment", Source.FILES, "/etc/environment", r"^(?:export )?(\w+)=", is_set=True),
    Fact("/etc/nccl.conf", Source.FILES, "/etc/nccl.conf /etc/rccl.conf", r"^\w+=.*", is_set=True),
    Fact("/etc/profile.d", Source.NAMES, "/etc/profile.d", is_set=True),
    # Software
    _packages("C library", r"libc6|glibc|libstdc\+\+6?|libgomp1?|libnuma1|numactl-libs"),
    _packages("compiler", r"gcc|g\+\+|gcc-c\+\+|libc6-dev|glibc-devel"),
    _packages("Python", r"python3(-dev|-devel|-venv)?"),
    _packages("Slurm", r"slurmd|slurm(-smd)?(-slurmd|-client|-wlm-basic-plugins)?|munge|libmunge2|munge-libs"),
    _packages("MPI", r"libpmix\d\w*|pmix|openmpi(-bin)?|libucx0|ucx|libfabric1?|libhwloc\d+|hwloc-libs"),
    _packages("Lmod", r"[Ll]mod|environment-modules|lua-(posix|filesystem|term)"),
    _packages(
        "container",
        r"apptainer(-suid)?|singularity-c\w+|enroot.*|nvslurm-plugin-pyxis|pyxis|squashfuse|fuse3|fuse-overlayfs"
        r"|uidmap|nvidia-container-toolkit|libnvidia-container-tools",
    ),
    _packages("RDMA", r"rdma-core|libibverbs1?|ibverbs-providers|librdmacm(1\w*)?|libnccl2?|rccl"),
    _packages("storage client", r"nfs-(common|utils)|lustre-client(-utils)?|beegfs-client|ceph-common"),
    _packages("certificate", r"ca-certificates"),
)
BY_NAME = {fact.name: fact for fact in FACTS}

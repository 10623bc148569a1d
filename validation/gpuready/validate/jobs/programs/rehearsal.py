"""Runs in a job: do what any training job does, and report each step with the system's own error.

It travels as text, in place of the line that imports it, and runs in the environment's Python, which may be old.
checks/job/rehearsal.py has the words and the fix for each step.
"""

import contextlib
import fcntl
import getpass
import json
import mmap
import multiprocessing
import os
import re
import resource
import shutil
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from typing import Any, Callable

MIB, GIB = 1 << 20, 1 << 30
COMPILERS_CACHES = ("XDG_CACHE_HOME", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR")
NAMES_A_PLACE_TO_WRITE = re.compile(r"SCRATCH|CACHE|_TE?MP(_?DIR)?$|^(WORK|HF_HOME|TORCH_HOME)$")
BINDS_MORE = re.compile(r"(APPTAINER|SINGULARITY)_(BIND|MOUNT)")  # a target may be inside the /usr that we bind
THREADS = 256  # eight ranks with their loaders' workers have more
# A site may allow only its own images, or no binds.
REFUSED_BY_POLICY = (
    "disallows users from running",
    "allowed configured",
    "not owned by required",
    "prohibited",
    "bind control",
)
LEAST_LIMITS = {"cpu": 24 * 3600, "fsize": 16 * GIB}


def take_step(step: str, subject: str, action: "Callable[..., object]", *arguments: Any) -> None:
    """Report the step before and after, so that one that hangs or kills the job is known too."""

    def tell(**outcome: str) -> None:
        record = {"record": "step", "step": step, "subject": subject, **outcome}
        os.write(1, f"\nGPUREADY {json.dumps(record)}\n".encode())

    tell()
    try:
        action(*arguments)
    except Exception as error:
        tell(error=getattr(error, "strerror", None) or str(error) or type(error).__name__)
    else:
        tell(error="")


def save_and_load(folder: str, size: int) -> None:
    """Write under one name and rename, as a checkpoint is saved."""
    content = os.urandom(1024) * (size // 1024)
    with tempfile.TemporaryDirectory(prefix=".gpuready-", dir=folder) as own:
        with open(f"{own}/new", "wb") as file:
            file.write(content)
        os.rename(f"{own}/new", f"{own}/saved")
        with open(f"{own}/saved", "rb") as saved:
            if saved.read() != content:
                raise OSError("what was read back is not what was written")


def lock_a_file(folder: str) -> None:
    with tempfile.NamedTemporaryFile(prefix=".gpuready-", dir=folder) as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def map_code(folder: str) -> None:
    """Do what the loader does with a kernel that torch.compile has built."""
    with tempfile.TemporaryFile(dir=folder) as file:
        file.truncate(mmap.PAGESIZE)
        mmap.mmap(file.fileno(), mmap.PAGESIZE, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC).close()


def keep_a_kernel(folder: str) -> None:
    save_and_load(folder, MIB)
    map_code(folder)


def share_memory(folder: str) -> None:
    with tempfile.TemporaryFile(dir=folder) as file:
        os.posix_fallocate(file.fileno(), 0, 16 * MIB)


def find_room(folder: str, size: int) -> None:
    usage = os.statvfs(folder)
    free = usage.f_bavail * usage.f_frsize
    if usage.f_blocks and free < size:  # a tmpfs with no limit counts no blocks
        raise OSError(f"only {free // MIB} MiB is free")


def start_a_worker() -> None:
    context = multiprocessing.get_context("fork")
    worked = context.Semaphore(0)
    worker = context.Process(target=worked.release)
    worker.start()
    worker.join()
    if not worked.acquire(False):
        raise OSError(f"it ended with status {worker.exitcode}")


def listen_for_workers(folder: str) -> None:
    """The path is as long as that of the socket through which a loader's workers hand over their tensors."""
    with tempfile.TemporaryDirectory(prefix="pymp-", dir=folder) as own, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{own}/listener-gpuready")


def start_threads() -> None:
    all_started = threading.Event()
    threads = []
    try:
        for _ in range(THREADS):
            thread = threading.Thread(target=all_started.wait)
            thread.start()
            threads.append(thread)
    except RuntimeError as error:
        raise OSError(f"{error}, after {len(threads)}") from None
    finally:
        all_started.set()
        for thread in threads:
            thread.join()


def reserve(size: int, protection: int) -> None:
    """No page is touched, so this takes no memory."""
    mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, protection).close()


def stay_within_limit(name: str) -> None:
    limit = resource.getrlimit(getattr(resource, f"RLIMIT_{name.upper()}"))[0]
    if limit != resource.RLIM_INFINITY and limit < LEAST_LIMITS[name]:
        raise OSError(f"the limit is {limit} {'seconds' if name == 'cpu' else 'bytes'}")


def talk_to_itself() -> None:
    with socket.socket() as listener:
        listener.bind(("localhost", 0))
        listener.listen()
        socket.create_connection(listener.getsockname(), 10).close()


def use_device(path: str) -> None:
    os.close(os.open(path, os.O_RDWR if path == "/dev/null" else os.O_RDONLY))
    if os.path.isfile(path):
        raise OSError("it is a plain file")


def open_a_terminal() -> None:
    for descriptor in os.openpty():
        os.close(descriptor)


def find_what_is_bound(setting: str) -> None:
    for bind in filter(None, setting.split(",")):
        source = os.path.expandvars(os.path.expanduser(bind.partition(":")[0].strip()))
        if os.path.isabs(source) and not os.path.exists(source):
            raise OSError(f"{source} does not exist")


def run_a_container(runtime: str) -> None:
    """The image is empty, and borrows the host's programs. So this needs no download, and takes under a second."""
    with tempfile.TemporaryDirectory(prefix="gpuready.", dir="/tmp") as own:
        os.makedirs(f"{own}/root/usr")
        binds = ["/usr"]
        for name in filter(os.path.exists, ("/bin", "/lib", "/lib64")):
            os.mkdir(f"{own}/root{name}")
            binds.append(name)
        image = f"{own}/image.sif"
        environment = {name: value for name, value in os.environ.items() if not BINDS_MORE.match(name)}
        if not os.access(os.path.expanduser("~"), os.W_OK):
            environment["APPTAINER_CONFIGDIR"] = environment["APPTAINER_CACHEDIR"] = own

        def call(*arguments: str) -> "subprocess.CompletedProcess[bytes]":
            pipe, command = subprocess.PIPE, [runtime, *arguments]
            return subprocess.run(
                command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=environment, timeout=60
            )

        if call("build", image, f"{own}/root").returncode:  # a site may well let nobody build on its nodes
            image = f"{own}/root"
        done = call("exec", "--no-home", "--pwd=/", "--bind", ",".join(binds), image, "/bin/sh", "-c", ":")
    said = done.stderr.decode(errors="replace")
    if done.returncode and not any(words in said for words in REFUSED_BY_POLICY):
        errors = [line for line in said.splitlines() if not line.startswith(("INFO:", "WARNING:"))]
        raise OSError(" ".join(" ".join(errors).split())[:400] or f"it ended with status {done.returncode}")


def is_meant_for_this_user(folder: str) -> bool:
    """A site may also name directories that all share, and that few may write to."""
    if not os.path.isabs(folder) or not os.path.isdir(folder):
        return False
    return os.stat(folder).st_uid == os.getuid() or os.path.basename(folder.rstrip("/")) == os.environ.get("USER")


def nearest_folder(path: str) -> str:
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path


@contextlib.contextmanager
def files_kept_meanwhile() -> "Iterator[None]":
    """The user's other jobs end on the node meanwhile, and their epilog must leave this job's files alone."""
    paths = []
    for folder in ("/tmp", "/dev/shm"):
        with contextlib.suppress(OSError):  # another step reports that
            descriptor, path = tempfile.mkstemp(prefix="gpuready.", dir=folder)
            os.close(descriptor)
            paths.append(path)
    yield
    for path in paths:
        take_step("keep", os.path.dirname(path), os.unlink, path)


def rehearse_files() -> None:
    # The job script gives each program a private TMPDIR, and keeps the user's in GPUREADY_TMPDIR. So with HOME.
    named = os.environ.get("GPUREADY_TMPDIR", os.environ.get("TMPDIR", ""))
    temporary = named if os.path.isdir(named) else "/tmp"  # as Python chooses
    for folder in sorted({temporary, "/tmp"}):
        take_step("write", folder, save_and_load, folder, 8 * MIB)
    take_step("load-code", temporary, map_code, temporary)
    take_step("socket", temporary, listen_for_workers, temporary)
    has_home = os.path.isdir(os.environ.get("GPUREADY_HOME", os.path.expanduser("~")))
    for name in COMPILERS_CACHES:
        # A site makes directories for its users, and none for an account that only runs checks.
        if os.path.isabs(os.environ.get(name, "")) and (has_home or os.path.isdir(os.environ[name])):
            take_step("cache", os.environ[name], keep_a_kernel, nearest_folder(os.environ[name]))
    take_step("share", "/dev/shm", share_memory, "/dev/shm")
    take_step("batches", "/dev/shm", find_room, "/dev/shm", 256 * MIB)
    for path in ("/dev/null", "/dev/urandom"):
        take_step("device", path, use_device, path)


def rehearse() -> None:
    """Take the steps that hold in every environment and image."""
    rehearse_files()
    take_step("worker", "", start_a_worker)
    take_step("threads", "", start_threads)
    take_step("address-space", "", reserve, 64 * GIB, 0)
    take_step("allocate", "", reserve, GIB, mmap.PROT_READ | mmap.PROT_WRITE)
    take_step("run-long", "", stay_within_limit, "cpu")
    take_step("large-file", "", stay_within_limit, "fsize")
    take_step("user-name", "", getpass.getuser)
    take_step("localhost", "", talk_to_itself)


def rehearse_on_the_host() -> None:
    """Take those that an image need not allow."""
    named = [value for name, value in sorted(os.environ.items()) if NAMES_A_PLACE_TO_WRITE.search(name)]
    for folder in filter(is_meant_for_this_user, dict.fromkeys([os.getcwd(), *named])):
        take_step("write", folder, save_and_load, folder, MIB)
        take_step("lock", folder, lock_a_file, folder)
    home = os.path.expanduser("~")
    if "TRITON_CACHE_DIR" not in os.environ and os.path.realpath(home) == os.getcwd():  # Triton then builds there
        take_step("load-code", os.getcwd(), map_code, home)
    take_step("terminal", "/dev/pts", open_a_terminal)
    for runtime in list(filter(shutil.which, ("apptainer", "singularity")))[:1]:
        take_step("container", runtime, run_a_container, runtime)
        for name in sorted(name for name in os.environ if BINDS_MORE.match(name) and "_BIND" in name):
            take_step("bind", name, find_what_is_bound, os.environ[name])

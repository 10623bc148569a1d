"""The NFS server's evidence, in the formats of Linux's nfsd."""

from gpuready.probe import nfs
from gpuready.probe.machine import Machine

OPEN = '- 0x01000000aa02: { type: open, access: rw, deny: --, superblock: "fd:00:7", filename: "a/log", owner: "x" }\n'
DELEGATION = '- 0x01000000aa03: { type: deleg, access: r, superblock: "fd:00:9", filename: ".ssh/authorized_keys" }\n'


def test_only_live_clients_with_open_files_count(tmp_path):
    clients = [
        ("10.0.0.1:871", "status: confirmed\n", DELEGATION + OPEN),
        ("[::ffff:10.0.0.2]:702", "", OPEN),  # older kernels give no status
        ("10.0.0.3:900", "status: confirmed\n", DELEGATION),
        ("10.0.0.4:901", "status: confirmed\n", ""),
        ("10.0.0.5:902", "status: courtesy\n", OPEN),
    ]
    assert nfs.addresses_with_open_files(Machine(str(tmp_path))) == []
    for number, (address, status, states) in enumerate(clients):
        (folder := tmp_path / f"proc/fs/nfsd/clients/{number}").mkdir(parents=True)
        (folder / "info").write_text(f'clientid: 0x1\naddress: "{address}"\n{status}callback address: 10.9.9.9:0\n')
        (folder / "states").write_text(states)
    assert nfs.addresses_with_open_files(Machine(str(tmp_path))) == ["10.0.0.1", "10.0.0.2"]


def test_the_exports_of_a_deleted_folder_are_left_out(tmp_path):
    (tmp_path / "etc/exports.d").mkdir(parents=True)
    (tmp_path / "sw").mkdir()
    (tmp_path / nfs.EXPORTS[1:]).write_text("# ours\n/gone 10.0.0.1(rw)\n/sw 10.0.0.1(rw)\n/sw 10.1.0.0/16(rw)\n")
    assert nfs.exports(Machine(str(tmp_path))) == {"/sw": ["10.0.0.1", "10.1.0.0/16"]}

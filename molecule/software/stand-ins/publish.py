"""Run on the lab's controller: start a real registry that needs a password, and make an image and stand-in packages.

The image has Debian's shell and tools. Its PyTorch is a link to shared storage, since packing 1.7 GB takes minutes.
Prints the digests of the image's two versions. With --no-packages after the password, it makes only the image.
"""

import base64
import hashlib
import json
import os
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

HERE, OUT = Path(__file__).parent, Path("/srv/www")
PASSWORD = sys.argv[1]
PROGRAMS = "bash cat cut dash dirname env grep id ls mkdir mktemp rm sed sleep stat tr true uname"
REGISTRY = """\
version: 0.1
storage: {filesystem: {rootdirectory: /var/lib/docker-registry}}
http: {addr: ":5000"}
auth: {htpasswd: {realm: lab, path: /etc/docker/registry/htpasswd}}
"""


def sh(script, **more):
    return subprocess.run(["bash", "-ec", script], cwd=OUT, check=True, stdout=subprocess.PIPE, **more).stdout


def deb(file, name, version, files, **fields):
    control = {"Package": name, "Version": version, "Architecture": "all", "Maintainer": "lab", "Description": "x"}
    listed = "".join(f"{key}: {value}\n" for key, value in {**control, **fields}.items()).encode()
    for path, content in {"DEBIAN/control": listed, **files}.items():
        (OUT / "tree" / path).parent.mkdir(parents=True, exist_ok=True)
        (OUT / "tree" / path).write_bytes(content)
        (OUT / "tree" / path).chmod(0o755 if content.startswith(b"#!") else 0o644)
    sh(f"dpkg-deb -Znone -b tree {file}; rm -r tree")


def packages():
    hooks = {
        f"usr/share/enroot/hooks.d/50-slurm-{name}.sh": f"#!/bin/sh\necho HOOK_{name}=ran >>$ENROOT_ENVIRON\n".encode()
        for name in ("pmi", "pytorch")
    }
    deb(
        "enroot.deb",
        "enroot",
        "4.1.2-1",
        {"usr/bin/enroot": (HERE / "enroot").read_bytes(), **hooks},
        Depends="squashfs-tools",
    )
    # A site's own builds for two releases of Slurm have one version.
    for file, flags in (("pyxis.deb", ""), ("pyxis-other.deb", "-DOTHER_RELEASE=0x170b04")):
        sh(f"gcc -shared -fPIC {flags} -o spank.so {HERE}/spank.c")
        deb(file, "nvslurm-plugin-pyxis", "0.24.0-1", {"usr/lib/slurm/spank_pyxis.so": (OUT / "spank.so").read_bytes()})
    sh(
        """echo 'int lab_fabric(void) { return 7; }' | gcc -shared -fPIC -o libfabric.so.1 -xc -
        mkdir apt; cp enroot.deb apt; cd apt; apt-ftparchive packages . >Packages; apt-ftparchive release . >../Release
        gpg -q --batch --passphrase '' --quick-generate-key site ed25519 2>/dev/null
        gpg -q --clearsign -o InRelease ../Release; gpg --export site >../key.gpg
        systemd-run -q --collect --unit=lab-www python3 -m http.server -d /srv/www 8000"""
    )


def call(method, path, data=b"", kind="application/octet-stream"):
    login = base64.b64encode(f"puller:{PASSWORD}".encode()).decode()
    url = path if "://" in path else f"http://localhost:5000/v2/lab/torch/{path}"
    headers = {"Authorization": f"Basic {login}", "Content-Type": kind}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return direct.open(urllib.request.Request(url, data, headers, method=method)).headers


def blob(data, kind):
    digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
    call("PUT", f"{call('POST', 'blobs/uploads/')['Location']}&digest={digest}", data)
    return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest, "size": len(data)}


def push(tag):
    layer = sh(f"echo 'PRETTY_NAME=\"Lab image {tag}\"' >root/etc/os-release; tar -C root -c .")
    arch = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
    # As vendors' images do, it sets a variable that a profile has too.
    variables = ["PATH=/opt/torch/bin:/usr/bin", "FROM_IMAGE=yes", "NCCL_CROSS_NIC=0"]
    ids = [f"sha256:{hashlib.sha256(layer).hexdigest()}"]
    config = {
        "architecture": arch,
        "os": "linux",
        "config": {"Env": variables},
        "rootfs": {"type": "layers", "diff_ids": ids},
    }
    kind = "application/vnd.oci.image.manifest.v1+json"
    parts = {"config": blob(json.dumps(config).encode(), "config.v1+json"), "layers": [blob(layer, "layer.v1.tar")]}
    manifest = json.dumps({"schemaVersion": 2, "mediaType": kind, **parts}).encode()
    return call("PUT", f"manifests/{tag}", manifest, kind)["Docker-Content-Digest"]


OUT.mkdir(parents=True)
sh("apt-get update -qq; apt-get install -qq --no-install-recommends docker-registry libibverbs1")
if "--no-packages" not in sys.argv[2:]:
    sh("apt-get install -qq --no-install-recommends gcc libc6-dev libslurm-dev apt-utils gpg gpg-agent")
    packages()
Path("/etc/docker/registry/config.yml").write_text(REGISTRY)
hashed = sh("""perl -e 'print crypt(<STDIN>, "\\$2y\\$05\\$" . "u" x 22)'""", input=PASSWORD.encode()).decode()
Path("/etc/docker/registry/htpasswd").write_text(f"puller:{hashed}\n")
sh(
    f"""systemctl restart docker-registry
    mkdir -p root/{{usr/bin,usr/lib,usr/lib64,etc,opt,tmp,var/tmp}}; cd root; ln -s usr/bin usr/lib usr/lib64 .
    install -g 42 /dev/null etc/gshadow; ln -s dash usr/bin/sh; ln -s /sw/lab-torch opt/torch
    files="$(printf '/usr/bin/%s ' {PROGRAMS}) $(ls /usr/lib/*/lib{{ibverbs,dl,m,pthread,rt,util,resolv}}.so.[0-9])"
    for file in $files $(ldd $files | grep -o '/[^ ]*lib[^ :]* (' | tr -d '(' | sort -u); do
        mkdir -p ".${{file%/*}}"; cp -L "$file" ".$file"
    done"""
)
time.sleep(1)
print(push("1"), push("2"))

# Publish three packages on a node, once VERSION is replaced.
# lab-tool's set-up asks for a reboot, or hangs, when a file in /srv/lab tells it to.
mkdir -p /srv/lab/apt; cd /srv/lab/apt; rm -rf ./*
for name in lab-tool lab-held slurm-wlm-lab; do
    mkdir -p tree/DEBIAN
    printf 'Package: %s\nVersion: VERSION\nArchitecture: all\nMaintainer: lab\nDescription: test\n' $name \
        >tree/DEBIAN/control
    [ $name != lab-tool ] || install /dev/stdin tree/DEBIAN/postinst <<'EOF'
#!/bin/sh
[ ! -e /srv/lab/reboot ] || { touch /run/reboot-required; echo lab-tool >/run/reboot-required.pkgs; }
while [ -e /srv/lab/hang ]; do echo $PPID $$ >/srv/lab/hanging; sleep 0.2; done
EOF
    dpkg-deb -b tree $name.deb >/dev/null; rm -r tree
    { dpkg-deb -f $name.deb; echo "Filename: ./$name.deb"; stat -c 'Size: %s' $name.deb
      echo "SHA256: $(sha256sum <$name.deb | cut -c-64)"; echo; } >>Packages
done
printf 'Date: %s\nSHA256:\n %s %s Packages\n' "$(date -Ru)" $(sha256sum <Packages | cut -c-64) $(stat -c %s Packages) \
    >Release
echo 'deb [trusted=yes] file:/srv/lab/apt ./' >/etc/apt/sources.list.d/lab.list

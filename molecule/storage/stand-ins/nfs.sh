# Install stand-ins for the NFS packages, for a kernel that has no NFS. exportfs notes what it has read. A mount is a
# tmpfs with the source's name, which starts as a copy of /srv/nas.
cd "$(mktemp -d)"
package() {
    mkdir -p "$1/DEBIAN"
    printf 'Package: %s\nVersion: 9:1\nArchitecture: all\nMaintainer: lab\nDescription: stand-in\n' "$1" >"$1/DEBIAN/control"
    dpkg-deb --build "$1"
    dpkg --install "$1.deb"
}

install -D /dev/stdin nfs-common/usr/sbin/mount.nfs <<'END'
#!/bin/sh -e
mount --internal-only -t tmpfs -o mode=755 "$1" "$2"
[ ! -d /srv/nas ] || cp -a /srv/nas/. "$2"
END
package nfs-common

install -D /dev/stdin nfs-kernel-server/usr/sbin/exportfs <<'END'
#!/bin/sh
grep -hs '^/' /etc/exports.d/*.exports | cut -d'(' -f1 >/run/exported
END
install -D -m644 /dev/stdin nfs-kernel-server/usr/lib/systemd/system/nfs-server.service <<'END'
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/sbin/exportfs -ra

[Install]
WantedBy=multi-user.target
END
package nfs-kernel-server
systemctl daemon-reload
rm -r "$PWD"

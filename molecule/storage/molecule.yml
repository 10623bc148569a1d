---
# Exports, mounts, images and the hosts file change under jobs and logins. NFS is a stand-in; `make test-vm` has the real one.
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]

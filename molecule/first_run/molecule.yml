---
# --check on bare nodes against the run that follows, with the munge key in a vault. The tests run the playbook.
ansible:
  env:
    LAB_OPTIONS: --nvidia-nodes 1 --amd-nodes 1
scenario:
  test_sequence: [destroy, create, verify, destroy]

---
# The last release prepares a controller and one node, and today's code upgrades them. The tests run the playbooks.
ansible:
  env:
    LAB_OPTIONS: --nvidia-nodes 1 --amd-nodes 0 --accounting
scenario:
  test_sequence: [destroy, create, verify, destroy]

---
# Shared by all scenarios. They use a lab of their own, so one that `make demo` left up is not touched.
prerun: false
dependency:
  enabled: false
ansible:
  cfg:
    defaults:
      callback_result_format: yaml
      display_skipped_hosts: false
      host_key_checking: true
  env:
    LAB_OPTIONS: --rdma-ports 2  # the shared lab: see molecule/scenarios.yml
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/.lab-gpuready-test/inventory.yml
  playbooks:
    create: ../common/create.yml
    converge: ../../site.yml
    destroy: ../common/destroy.yml
verifier:
  name: testinfra
  options:
    ansible-inventory: ${MOLECULE_PROJECT_DIRECTORY}/.lab-gpuready-test/inventory.yml
    hosts: ansible://all
    q: true
scenario:
  test_sequence: [destroy, create, converge, idempotence, verify, destroy]
  create_sequence: [create]
  converge_sequence: [create, converge]
  destroy_sequence: [destroy]

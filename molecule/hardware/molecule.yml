---
# Real slurmd and slurmctld on a two-socket SMT node, a MIG node and a partitioned MI300X node.
ansible:
  env:
    LAB_OPTIONS: --nvidia-nodes 0 --amd-nodes 0 --node big=h100:8:2x56x2 --node mig=a100-mig:1 --node cpx=mi300x-cpx:2
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/.lab-gpuready-test/inventory.yml
        - --extra-vars=@${MOLECULE_SCENARIO_DIRECTORY}/vars/main.yml
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]

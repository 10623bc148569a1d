---
# site.yml brings Slurm's programs, PyTorch and Apptainer. The tests pack them into an image, and run pods from it.
ansible:
  env:
    LAB_OPTIONS: --nvidia-nodes 2 --amd-nodes 1
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]

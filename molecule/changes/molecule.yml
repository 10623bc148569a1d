---
# One job runs through changes of Slurm's config and of who may log in.
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]

---
# Changes that end jobs when Slurm is left to itself. Each must be kept, or refused with the jobs named.
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]

---
# Staged faults, the health check, and validation through srun alone.
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]

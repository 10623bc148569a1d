---
# One job runs while a node is removed, and a bare machine is added in its place.
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]

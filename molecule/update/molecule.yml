---
# Rolling updates, from a repository of small packages that the tests make.
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]

---
# Other people's drains and sessions, under updates, reboots and changes of GRES.
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]

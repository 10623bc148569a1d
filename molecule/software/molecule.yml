---
# Apptainer, images from a registry, environments, profiles, and stand-ins for Enroot and Pyxis.
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]

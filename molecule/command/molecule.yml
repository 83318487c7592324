---
# An owner who uses only `gb10`, from bare nodes.
ansible:
  env:
    LAB_UP: --nodes 2 --engine fake
scenario:
  test_sequence: [create, verify, destroy]

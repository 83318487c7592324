---
# One story on a bare pair: each run recovers from the last fault and meets the next.
ansible:
  env:
    LAB_UP: --nodes 2 --engine fake
scenario:
  test_sequence: [create, verify, destroy]

---
# A pair that was set up by hand: refused, used as it is, taken over layout by layout, and given back.
ansible:
  env:
    LAB_UP: --nodes 2 --engine fake
scenario:
  test_sequence: [create, verify, destroy]

---
# A pair grows into a ring, changes its executor, and shrinks to a pair again.
ansible:
  env:
    LAB_UP: --nodes 2 --engine fake

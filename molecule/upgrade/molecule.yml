---
# Upgrades of a pair: refused, undone, staged, accepted and rolled back.
ansible:
  env:
    LAB_UP: --nodes 2 --engine fake

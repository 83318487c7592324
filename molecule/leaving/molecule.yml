---
# Three nodes on a switch lose their head, stop, and are uninstalled with and without their weights.
ansible:
  env:
    LAB_UP: --nodes 3 --topology switch --engine fake

---
# The main job on a pair.
ansible:
  env:
    LAB_UP: --nodes 2 --engine fake

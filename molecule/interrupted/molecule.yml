---
# An upgrade of a pair that loses its controller, a node or its disk space.
ansible:
  env:
    LAB_UP: --nodes 2 --engine fake

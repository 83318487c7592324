---
# A pair with nobody on call: dead and frozen ranks, a pulled cable, reboots, and what must be left alone.
ansible:
  env:
    LAB_UP: --nodes 2 --engine fake
  playbooks:
    converge: converge.yml

---
# One node builds a small tree with a real CUDA library, and serves from it. The tests run the playbook.
ansible:
  env:
    LAB_UP: --nodes 1 --engine fake
scenario:
  test_sequence: [create, verify, destroy]

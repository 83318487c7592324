---
# The main job on real Ray and real vLLM, which start once. The checks only read.
ansible:
  env:
    LAB_UP: --nodes 2 --engine real
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]

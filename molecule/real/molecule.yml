---
# The main job on real Ray and real vLLM, which start once.
ansible:
  env:
    LAB_UP: --nodes 2 --engine real

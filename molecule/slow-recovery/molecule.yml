---
# Real Ray and real vLLM lose a rank, with each executor. Not part of `make test`.
ansible:
  env:
    LAB_UP: --nodes 2 --engine real

---
# Real Ray and real vLLM: a pair, a trio, and the native executor. Not part of `make test`.
ansible:
  env:
    LAB_UP: --nodes 2 --engine real

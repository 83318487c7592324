---
# Real Docker serves real Ray and real vLLM across a pair. It takes 30 GB of disk. Not part of `make test`.
ansible:
  env:
    LAB_UP: --nodes 2 --engine real
  playbooks:
    prepare: prepare.yml
scenario:
  test_sequence: [create, prepare, converge, verify, destroy]

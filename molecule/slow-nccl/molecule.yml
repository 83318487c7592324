---
# Real NCCL source, built for sm_121 on one node and loaded by the real torch. Not part of `make test`.
ansible:
  env:
    LAB_UP: --nodes 1 --engine real
  playbooks:
    prepare: prepare.yml
    converge: converge.yml
scenario:
  test_sequence: [create, prepare, converge, verify, destroy]

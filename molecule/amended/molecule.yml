---
# One node whose release is patched, and then gets the CUTLASS FP8 fallback. The tests run site.yml themselves.
ansible:
  env:
    LAB_UP: --nodes 1 --engine fake
scenario:
  test_sequence: [create, verify, destroy]

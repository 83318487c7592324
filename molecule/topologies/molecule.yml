---
# Three miscabled nodes are refused. Then they and a fourth go on a switch, and serve.
ansible:
  env:
    LAB_UP: --nodes 3 --topology ring --engine fake
scenario:
  test_sequence: [create, verify, destroy]

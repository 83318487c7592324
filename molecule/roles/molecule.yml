---
# The roles one by one in an owner's playbook, from bare nodes; then one node alone.
ansible:
  env:
    LAB_UP: --nodes 2 --engine fake
scenario:
  test_sequence: [create, verify, destroy]

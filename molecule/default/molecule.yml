---
# The main job on the fake engine: a pair is installed, gets a third node, and is upgraded. The checks only read.
ansible:
  env:
    LAB_UP: --nodes 2 --engine fake
    GB10_LAB_NO_SHORTCUTS: "1"
  playbooks:
    side_effect: add_node.yml
scenario:
  test_sequence:
    - create
    - converge
    - idempotence
    - verify
    - side_effect add_node.yml ../common/converge.yml
    - verify
    - side_effect ask_for_new_version.yml upgrade.yml
    - verify
    - destroy

---
# What all scenarios share. Each names its lab's shape in LAB_UP, and gets a lab of its own name.
prerun: false  # it would install a copy of the collection, and test that
ansible:
  cfg:
    defaults:
      internal_poll_interval: 0.01
  env:
    GB10_LAB: ${MOLECULE_SCENARIO_NAME}
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/collections
  executor:
    args:
      ansible_playbook:
        - --inventory=/var/lib/gb10-lab/${MOLECULE_SCENARIO_NAME}/inventory
  playbooks:
    create: ../common/create.yml
    converge: ../common/converge.yml
    destroy: ../common/destroy.yml
scenario:
  test_sequence: [create, converge, verify, destroy]
verifier:
  name: testinfra
  env:
    GB10_LAB: ${MOLECULE_SCENARIO_NAME}
  options:
    ansible-inventory: /var/lib/gb10-lab/${MOLECULE_SCENARIO_NAME}/inventory
    hosts: ansible://spark
    sudo: true
    durations: "10"

---
# The same steps as in any other change. A pause has only those up to the stop.
- name: Begin with a survey
  gb10.cluster._maintenance:
    step: begin_half
    settings: "{{ _preflight_inventory.settings }}"
    turn: "{{ maintenance_turn }}"
  run_once: true  # noqa: run-once[task]

- name: Read what the nodes have of the model
  gb10.cluster._step:
    step: survey
  vars: {_gb10_phase: Switch}

- name: Decide who takes which step
  gb10.cluster._maintenance:
    step: decide_half
    settings: "{{ _preflight_inventory.settings }}"
    decided: "{{ _maintenance_decided }}"
    index: "{{ maintenance_index }}"
    half: "{{ maintenance_half }}"
    rebuilt: "{{ _maintenance_asked.rebuilt if maintenance_kind == 'update' and maintenance_half == 'resume' else {} }}"
  run_once: true  # noqa: run-once[task]

- name: Take the steps
  ansible.builtin.import_role:
    name: gb10.cluster.rollout
    tasks_from: batch
  vars:
    rollout_batch: {index: 0, fabric: false}

- name: Accept a rebuilt release in place of the old one
  gb10.cluster._step:
    step: accept

- name: Note that the replica is back
  gb10.cluster._step:
    step: settle

- name: Stop here if a step has failed
  gb10.cluster._maintenance:
    step: judge_half
    settings: "{{ _preflight_inventory.settings }}"
    decided: "{{ _maintenance_decided }}"
    index: "{{ maintenance_index }}"
  run_once: true  # noqa: run-once[task]

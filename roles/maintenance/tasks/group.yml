---
- name: Move the API's address to a node that stays
  ansible.builtin.include_role:
    name: gb10.cluster.gateway
    tasks_from: hand_over
  vars:
    gateway_leaving: "{{ maintenance_group.nodes }}"
  when:
    - maintenance_kind in ['update', 'reboot']
    - _preflight_observed.facts.network.floating is defined
    - maintenance_group.nodes | length < ansible_play_hosts | length

- name: Drain and stop the group's replicas
  ansible.builtin.include_role:
    name: gb10.cluster.rollout
  vars:
    rollout_procedure: pause
    rollout_inputs: {decided: "{{ _maintenance_decided }}", index: "{{ maintenance_index }}"}
  when: maintenance_kind != 'start' and maintenance_group.turns | length > 0

- name: Install the updates
  ansible.builtin.include_tasks: install.yml
  when: maintenance_kind == 'update'

- name: Reboot the nodes that need it, and check them
  ansible.builtin.include_tasks: "{{ maintenance_part }}.yml"
  loop: [reboot, examine]
  loop_control:
    loop_var: maintenance_part
  when: maintenance_kind in ['update', 'reboot']

- name: Start and prove the group's replicas
  ansible.builtin.include_role:
    name: gb10.cluster.rollout
  vars:
    rollout_procedure: resume
    rollout_inputs:
      decided: "{{ _maintenance_decided }}"
      index: "{{ maintenance_index }}"
      rebuilt: "{{ _maintenance_asked.rebuilt if maintenance_kind == 'update' else {} }}"
  when: maintenance_group.turns | length > 0

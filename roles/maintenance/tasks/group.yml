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
    - maintenance_group.nodes | length < ansible_play_hosts_all | length

- name: Drain and stop the group's replicas
  ansible.builtin.include_tasks: half.yml
  vars: {maintenance_half: pause}
  loop: "{{ maintenance_group.turns }}"
  loop_control:
    loop_var: maintenance_turn
    label: "{{ maintenance_turn.title }}"
  when: maintenance_kind != 'start'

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
  ansible.builtin.include_tasks: half.yml
  vars: {maintenance_half: resume}
  loop: "{{ maintenance_group.turns }}"
  loop_control:
    loop_var: maintenance_turn
    label: "{{ maintenance_turn.title }}"

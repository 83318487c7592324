---
- name: Install the service's user, our folders and gb10-node
  ansible.builtin.include_tasks: install.yml
  when: "'node_base' in _preflight_plan.setup[inventory_hostname].changes"

- name: Restore a lost history from what the peers remember
  gb10.cluster._node:
    call: step.take
    step: accept
    model: "{{ item.slot }}"
    request: "{{ item.record }}"
  loop: "{{ _preflight_plan.recalled[inventory_hostname] }}"

- name: Install the system packages that are missing
  ansible.builtin.include_tasks: packages.yml
  when: _preflight_plan.nodes[inventory_hostname].system_packages | length > 0

---
- name: Ask before nodes are dropped
  gb10.cluster._leaving:
    step: confirm_drop
    settings: "{{ _preflight_inventory.settings }}"
    drops: "{{ _preflight_plan.drops }}"
    caller_asks: "{{ _gb10_asks_itself | default(false) }}"
  run_once: true  # noqa: run-once[task]
  when: _preflight_plan.drops | length > 0

- name: Keep other runs out
  ansible.builtin.import_tasks: lock.yml

- name: Install the service's user, our folders and gb10-node
  ansible.builtin.include_tasks: install.yml
  when: "'node_base' in _preflight_plan.setup[inventory_hostname].changes"

- name: Restore a lost history from what the peers remember
  gb10.cluster._deployment:
    step: accept
    model: "{{ item.slot }}"
    request: "{{ item.record }}"
  loop: "{{ _preflight_plan.recalled[inventory_hostname] }}"

- name: Install the system packages that are missing
  ansible.builtin.include_tasks: packages.yml
  when: _preflight_plan.nodes[inventory_hostname].system_packages | length > 0

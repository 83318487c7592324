---
- name: Confirm the removal
  gb10.cluster._leaving:
    step: confirm_removal
  run_once: true  # noqa: run-once[task]
  register: _teardown_decided

- name: Tell the node that leaves from those that stay
  ansible.builtin.group_by:
    key: "{{ '_gb10_leaving' if inventory_hostname == _teardown_decided.leaver else '_gb10_staying' }}"
  changed_when: false

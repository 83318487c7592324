---
- name: Run or remove the watchdog
  ansible.builtin.include_tasks: change.yml
  when: "'watchdog' in _preflight_plan.setup[inventory_hostname].changes"

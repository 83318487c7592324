---
- name: Run or remove the services of monitoring
  ansible.builtin.include_tasks: change.yml
  when: "'monitoring' in _preflight_plan.setup[inventory_hostname].changes"

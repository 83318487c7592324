---
- name: Keep the journal on disk, and set earlyoom and the GPU's clock cap as asked
  ansible.builtin.include_tasks: change.yml
  when: "'safeguards' in _preflight_plan.setup[inventory_hostname].changes"

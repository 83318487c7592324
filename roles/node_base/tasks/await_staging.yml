---
- name: Wait for the staging jobs, if there are any
  ansible.builtin.include_tasks: share_and_wait.yml
  when: _preflight_plan.stages and not ansible_check_mode

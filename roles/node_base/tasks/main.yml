---
- name: Ask before anything is lost
  ansible.builtin.import_tasks: consent.yml

- name: Keep other runs out
  ansible.builtin.import_tasks: lock.yml

- name: Give the nodes what every role needs
  ansible.builtin.import_tasks: prepare.yml

- name: Store the decisions
  ansible.builtin.include_tasks: remember.yml
  when: _preflight_plan.has_news

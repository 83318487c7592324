---
# A node that comes back is brought up to date and proved like any other, so this is site.yml with spark_reclaim.
- name: Take a lent node back
  ansible.builtin.import_playbook: site.yml
  vars:
    _gb10_about: reclaim

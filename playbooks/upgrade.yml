---
# Every change takes the same staged, gated and reversible path, so an upgrade is site.yml with a new version.
- name: Upgrade the cluster
  ansible.builtin.import_playbook: site.yml

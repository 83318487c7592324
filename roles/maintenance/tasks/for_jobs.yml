---
- name: Make the folders that a job needs
  gb10.cluster._node:
    call: folders.make
    missing: "{{ ['/opt/gb10/bin', '/var/log/gb10', '/run/gb10/status', '/run/gb10/jobs'] | intersect(_preflight_observed.facts.setup.missing_folders) }}"

- name: Copy gb10-node, which runs the jobs
  ansible.builtin.copy:
    src: "{{ lookup('gb10.cluster._node_program') }}"
    dest: /opt/gb10/bin/gb10-node
    mode: "0755"
  diff: false

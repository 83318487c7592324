---
- name: Make the folders that a job needs
  ansible.builtin.file:
    path: "{{ item.key }}"
    state: directory
    mode: "{{ item.value }}"
  loop: "{{ {'/opt/gb10/bin': '0755', '/var/log/gb10': '0755', '/run/gb10/status': '0755', '/run/gb10/jobs': '0700'} | dict2items }}"
  when: item.key in _preflight_observed.facts.setup.missing_folders

- name: Copy gb10-node, which runs the jobs
  ansible.builtin.copy:
    src: "{{ lookup('gb10.cluster._node_program') }}"
    dest: /opt/gb10/bin/gb10-node
    mode: "0755"
  diff: false

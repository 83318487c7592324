---
- name: Add the group gb10
  ansible.builtin.group:
    name: gb10
    gid: "{{ _preflight_plan.setup[inventory_hostname].user_id }}"
    system: true
  when: "'gb10' in _preflight_plan.setup[inventory_hostname].users"

- name: Add the user gb10, as whom Ray and vLLM run
  ansible.builtin.user:
    name: gb10
    uid: "{{ _preflight_plan.setup[inventory_hostname].user_id }}"
    group: gb10
    system: true
    comment: gb10.cluster services
    home: /var/lib/gb10/home
    create_home: false
    shell: /usr/sbin/nologin
  when: "'gb10' in _preflight_plan.setup[inventory_hostname].users"

- name: Make the folders that are missing
  gb10.cluster._node:
    call: folders.make
    missing: "{{ _preflight_plan.setup[inventory_hostname].folders }}"
  when: _preflight_plan.setup[inventory_hostname].folders | length > 0

- name: Copy gb10-node, the program behind our units and jobs
  ansible.builtin.copy:
    src: "{{ lookup('gb10.cluster._node_program') }}"
    dest: "{{ item }}"
    mode: "0755"
  loop: [/opt/gb10/bin/gb10-node]
  diff: false
  when: _preflight_plan.setup[inventory_hostname].program

# The plan renders each file from the template of its name, and lists it only if the node's differs.
- name: Write the unit that prepares the GPU for a rank, and which model has which slot
  ansible.builtin.copy:
    content: "{{ _preflight_plan.setup[inventory_hostname].writes[item] }}"
    dest: "{{ item }}"
    mode: "0644"
  loop: "{{ _preflight_plan.setup[inventory_hostname].files.node_base | default([]) }}"

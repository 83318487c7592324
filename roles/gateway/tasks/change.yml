---
- name: Add the group gb10-gateway
  ansible.builtin.group:
    name: gb10-gateway
    system: true
  when: "'gb10-gateway' in _preflight_plan.setup[inventory_hostname].users"

- name: Add the user gb10-gateway, as whom HAProxy runs
  ansible.builtin.user:
    name: gb10-gateway
    group: gb10-gateway
    system: true
    comment: gb10.cluster gateway
    home: /run/gb10-gateway
    create_home: false
    shell: /usr/sbin/nologin
  when: "'gb10-gateway' in _preflight_plan.setup[inventory_hostname].users"

# The plan renders each file from the template of its name, and lists it only if the node's differs.
- name: Write the units of the gateway and the router, and the dashboard's page
  ansible.builtin.copy:
    content: "{{ _preflight_plan.setup[inventory_hostname].writes[item] }}"
    dest: "{{ item }}"
    mode: "0644"
  loop: "{{ _preflight_plan.setup[inventory_hostname].files.gateway | default([]) }}"

- name: Start the router, before HAProxy sends it requests
  ansible.builtin.systemd_service:
    name: gb10-router
    state: started
    enabled: true
    daemon_reload: true
  when:
    - "'gb10-router' in _preflight_plan.setup[inventory_hostname].starts"
    - not ansible_check_mode or '/etc/systemd/system/gb10-router.service' not in _preflight_plan.setup[inventory_hostname].writes

- name: Configure the gateway
  ansible.builtin.import_tasks: configure.yml

- name: Start the gateway
  ansible.builtin.systemd_service:
    name: gb10-gateway
    state: "{{ _preflight_plan.setup[inventory_hostname].starts['gb10-gateway'] }}"
    enabled: true
    daemon_reload: true
  when:
    - "'gb10-gateway' in _preflight_plan.setup[inventory_hostname].starts"
    - not ansible_check_mode or '/etc/systemd/system/gb10-gateway.service' not in _preflight_plan.setup[inventory_hostname].writes

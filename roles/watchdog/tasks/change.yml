---
# Each model has a watchdog: gb10-watchdog, or gb10-watchdog-NAME.
- name: Remove the watchdog
  gb10.cluster._node:
    call: teardown.remove_watchdog
    slot: "{{ item }}"
  loop: "{{ _preflight_plan.setup[inventory_hostname].idle_watchdogs }}"

# The plan renders each file from the template of its name, and lists it only if the node's differs.
- name: Write the watchdog's unit and settings
  ansible.builtin.copy:
    content: "{{ _preflight_plan.setup[inventory_hostname].writes[item] }}"
    dest: "{{ item }}"
    mode: "0644"
  loop: "{{ _preflight_plan.setup[inventory_hostname].files.watchdog | default([]) }}"

- name: Start the watchdog
  ansible.builtin.systemd_service:
    name: "{{ item }}.service"
    state: "{{ _preflight_plan.setup[inventory_hostname].starts[item] }}"
    enabled: true
    daemon_reload: true
  loop: "{{ _preflight_plan.setup[inventory_hostname].watchdogs | list }}"
  when: not ansible_check_mode or '/etc/systemd/system/' ~ item ~ '.service' not in _preflight_plan.setup[inventory_hostname].writes

- name: Wait until it runs with these files
  ansible.builtin.wait_for:
    path: /run/{{ item }}/started.json
    search_regex: "{{ _preflight_plan.setup[inventory_hostname].watchdogs[item] }}"
    timeout: 60
    msg: The watchdog did not start. See `journalctl -u {{ item }}` on this node.
  loop: "{{ _preflight_plan.setup[inventory_hostname].watchdogs | list }}"
  when: not ansible_check_mode

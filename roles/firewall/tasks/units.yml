---
- name: Make the folder for the drop-in of nftables.service
  ansible.builtin.file:
    path: /etc/systemd/system/nftables.service.d
    state: directory
    mode: "0755"
  diff: false
  when: "'/etc/systemd/system/nftables.service.d/gb10.conf' in _preflight_plan.setup[inventory_hostname].writes"

# The plan renders each file from the template of its name, and lists it only if the node's differs.
- name: Write the units that load the table again
  ansible.builtin.copy:
    content: "{{ _preflight_plan.setup[inventory_hostname].writes[item] }}"
    dest: "{{ item }}"
    mode: "0644"
  loop: "{{ _preflight_plan.setup[inventory_hostname].files.firewall | default([]) }}"

- name: Load the table at every boot
  ansible.builtin.systemd_service:
    name: gb10-firewall
    enabled: true
    daemon_reload: true
  when:
    - not ansible_check_mode and 'firewall' in _preflight_plan.setup[inventory_hostname].changes
    - "'gb10-firewall' not in _preflight_plan.setup[inventory_hostname].removes"

---
- name: Validate and apply the netplan file
  gb10.cluster._fabric:
    action: begin
    change: "{{ qsfp_network_change }}"

- name: Wait for netplan
  gb10.cluster._fabric_wait:

- name: Connect anew
  ansible.builtin.wait_for_connection:
    timeout: 60
  when: not ansible_check_mode

- name: Keep the change
  gb10.cluster._fabric:
    action: confirm

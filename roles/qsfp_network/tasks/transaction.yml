---
- name: Validate and apply the netplan file
  gb10.cluster._node:
    call: fabric.begin
    change: "{{ qsfp_network_change }}"
    undo_unit: "{{ lookup('ansible.builtin.template', 'gb10-fabric-undo.service.j2') }}"

- name: Wait for netplan
  gb10.cluster._node:
    call: fabric.wait

- name: Connect anew
  ansible.builtin.wait_for_connection:
    timeout: 60
  when: not ansible_check_mode

- name: Keep the change
  gb10.cluster._node:
    call: fabric.confirm

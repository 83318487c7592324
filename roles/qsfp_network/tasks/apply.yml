---
- name: Change the fabric
  when: _preflight_plan.nodes[inventory_hostname].fabric_change is not none
  block:
    - name: Validate and apply the netplan file
      gb10.cluster._fabric:
        action: begin
        change: "{{ _preflight_plan.nodes[inventory_hostname].fabric_change }}"

    - name: Wait for netplan
      gb10.cluster._fabric_wait:

    - name: Connect anew
      ansible.builtin.wait_for_connection:
        timeout: 60
      when: not ansible_check_mode

    - name: Keep the change
      gb10.cluster._fabric:
        action: confirm

- name: Send a full-size packet over every path
  gb10.cluster._ping:
    paths: "{{ _preflight_plan.nodes[inventory_hostname].paths }}"
  when: not (ansible_check_mode and _preflight_plan.changes_fabric)

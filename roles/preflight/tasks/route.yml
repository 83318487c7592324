---
- name: Reach each node over the LAN, once for the whole run
  vars: {_gb10_phase: Check}
  when: _preflight_over_fabric is not defined
  become: false
  block:
    - name: Find the node's address on the LAN
      gb10.cluster._route:
      timeout: 120
      ignore_errors: true  # only a frozen node stays in the play, whose next task says what that means
      register: _preflight_route

    - name: Keep to that address
      ansible.builtin.set_fact:  # noqa: var-naming[no-role-prefix]
        ansible_ssh_args: "{{ _preflight_route.ssh_args | default(omit) }}"
        ansible_control_path: "{{ _preflight_route.control_path | default(omit) }}"
        _preflight_over_fabric: "{{ _preflight_route.over_fabric | default(false) }}"
      failed_when: _preflight_route is failed and _preflight_route is not timedout

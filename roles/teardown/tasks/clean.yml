---
- name: Clean a node that answers
  vars: {_gb10_phase: Clean}
  when: _teardown_halted is reachable
  block:
    - name: End our jobs and see what the network needs
      gb10.cluster._node:
        call: teardown.prepare
        confirm_timeout: "{{ _teardown_decided.confirm_timeout }}"
      register: _teardown_prepared

    - name: Copy gb10-node, which changes the network
      ansible.builtin.copy:
        src: "{{ lookup('gb10.cluster._node_program') }}"
        dest: /opt/gb10/bin/gb10-node
        mode: "0755"
      diff: false
      when: _teardown_prepared.change is not none and not ansible_check_mode

    - name: Put the network files back
      ansible.builtin.import_role:
        name: gb10.cluster.qsfp_network
        tasks_from: transaction
      vars:
        _gb10_phase: Fabric
        qsfp_network_change: "{{ _teardown_prepared.change }}"
      when: _teardown_prepared.change is not none

    - name: Remove the units, the folders and the user
      gb10.cluster._node:
        call: teardown.remove
        store: "{{ _teardown_decided.store }}"
        keep_models: "{{ _teardown_decided.keep_models }}"
        others_stay: "{{ _teardown_decided.others_stay }}"
      register: _teardown_removed

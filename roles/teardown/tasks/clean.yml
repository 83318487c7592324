---
- name: Clean a node that answers
  when: _teardown_halted is reachable
  block:
    - name: End our jobs and see what the network needs
      gb10.cluster._teardown:
        action: prepare
        confirm_timeout: "{{ _teardown_decided.confirm_timeout }}"
        program: "{{ lookup('gb10.cluster._private', 'program') }}"
      register: _teardown_prepared

    - name: Put the network files back
      ansible.builtin.import_role:
        name: gb10.cluster.qsfp_network
        tasks_from: transaction
      vars:
        qsfp_network_change: "{{ _teardown_prepared.change }}"
      when: _teardown_prepared.change is not none

    - name: Remove the units, the folders and the user
      gb10.cluster._teardown:
        action: remove
        keep_models: "{{ _teardown_decided.keep_models }}"
      register: _teardown_removed

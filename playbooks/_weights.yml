---
# Private: `gb10 weights` reads this play's report. _gb10_prune names the folders whose deletion was confirmed.
- name: List the weights, and delete those that are still unused
  hosts: spark
  strategy: linear
  become: true
  gather_facts: false
  tasks:
    - name: Check the inventory
      gb10.cluster._inventory:
        concerns: [model]
      run_once: true  # noqa: run-once[task]
      register: _preflight_inventory

    - name: Recall what was decided
      ansible.builtin.import_role:
        name: gb10.cluster.preflight
        tasks_from: recall
      vars: {preflight_needs: all}

    - name: Leave out the nodes that are lent
      ansible.builtin.include_role:
        name: gb10.cluster.preflight
        tasks_from: leave_out
      when: not _preflight_inventory.is_whole

    - name: Read and delete, under the lock if anything is to go
      block:
        - name: Keep other runs out
          ansible.builtin.import_role:
            name: gb10.cluster.node_base
            tasks_from: lock
          when: _gb10_prune | length > 0

        - name: Read each node
          gb10.cluster._node:
            call: read.facts
            request: "{{ _preflight_inventory.request }}"
            downloads: "{{ _preflight_inventory.settings | gb10.cluster._downloads(inventory_hostname) }}"
            owners_env: "{{ _preflight_inventory.settings | gb10.cluster._owners_envs(inventory_hostname) }}"
            keys: "{{ _preflight_inventory.settings | gb10.cluster._inventory_keys }}"
            is_head: "{{ inventory_hostname == _preflight_inventory.head }}"
          ignore_unreachable: true
          register: _weights_observed

        - name: Say why each model is kept
          gb10.cluster._list_weights:
            settings: "{{ _preflight_inventory.settings }}"
            observed: "{{ lookup('gb10.cluster._by_host', '_weights_observed') }}"
            confirmed: "{{ _gb10_prune }}"
          run_once: true  # noqa: run-once[task]
          register: _weights_listed

        - name: Delete the others
          gb10.cluster._node:
            call: weights.prune
            folders: "{{ _weights_listed.going }}"
          throttle: 1  # the nodes may share one store
          when: _weights_listed.going | length > 0

      always:
        - name: Unlock
          ansible.builtin.import_role:
            name: gb10.cluster.node_base
            tasks_from: unlock
          when: _gb10_prune | length > 0

---
# Nodes may share either place, so none deletes anything before all have moved.
- name: Move the weights to spark_model_store
  any_errors_fatal: true
  block:
    - name: Start moving the weights
      gb10.cluster._node:
        call: job.start
        name: store
        spec: "{{ _preflight_plan.nodes[inventory_hostname].store_move }}"
        downloads: "{{ _preflight_inventory.settings | gb10.cluster._downloads }}"

    - name: Wait until the weights are in the store
      gb10.cluster._node:
        call: job.wait
        names: [store]

    - name: Delete them where they were
      gb10.cluster._node:
        call: weights.settle
      throttle: 1

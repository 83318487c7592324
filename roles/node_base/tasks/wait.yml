---
- name: Wait for downloads, copies, builds and installs
  gb10.cluster._node:
    call: job.wait
    names: "{{ _preflight_plan.nodes[inventory_hostname].jobs | list }}"

---
- name: Start apt
  gb10.cluster._node:
    call: job.start
    name: system
    spec:
      packages: "{{ _preflight_plan.nodes[inventory_hostname].system_packages }}"
      lock_timeout: "{{ _preflight_plan.dpkg_lock_timeout }}"
    downloads: "{{ _preflight_inventory.settings | gb10.cluster._downloads }}"

- name: Wait for apt
  gb10.cluster._node:
    call: job.wait
    names: [system]

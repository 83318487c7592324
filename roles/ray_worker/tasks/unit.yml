---
# The plan renders each file from the template of its name, and lists it only if the node's differs.
# Each model has one: ray-worker.service, or ray-worker-NAME.service.
- name: Write the unit ray-worker
  ansible.builtin.copy:
    content: "{{ _preflight_plan.setup[inventory_hostname].writes[item] }}"
    dest: "{{ item }}"
    mode: "0644"
  loop: "{{ _preflight_plan.setup[inventory_hostname].files.ray_worker | default([]) }}"

---
- name: Install the unit {{ node_base_unit }}
  ansible.builtin.template:
    src: engine.service.j2
    dest: /etc/systemd/system/{{ node_base_unit }}.service
    mode: "0644"
  when: node_base_unit in _preflight_plan.nodes[inventory_hostname].deployment.units

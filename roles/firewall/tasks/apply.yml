---
- name: Remove the table
  gb10.cluster._node:
    call: teardown.remove_service
    service: gb10-firewall
  when: "'gb10-firewall' in _preflight_plan.setup[inventory_hostname].removes"

- name: Validate and load the rules of firewall.nft.j2
  gb10.cluster._node:
    call: fabric.load_firewall
    rules: "{{ _preflight_plan.setup[inventory_hostname].firewall_rules }}"
  when: _preflight_plan.setup[inventory_hostname].firewall_rules is not none

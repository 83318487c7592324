---
- name: Close the ports of Ray and vLLM to the LAN
  ansible.builtin.include_tasks: change.yml
  when: "'firewall' in _preflight_plan.setup[inventory_hostname].changes"

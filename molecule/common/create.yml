---
- name: Boot the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Boot bare nodes
      ansible.builtin.command:
        cmd: "{{ ansible_playbook_python }} -m lab up {{ lookup('ansible.builtin.env', 'LAB_UP') }}"
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true

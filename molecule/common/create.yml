---
- name: Boot the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Boot bare nodes, in place of any lab of this name
      ansible.builtin.command:
        cmd: "{{ ansible_playbook_python }} -m lab up {{ lookup('ansible.builtin.env', 'LAB_UP') }}"
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true

---
- name: Unbox a third node
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Boot it, cable a ring and list it in the inventory
      ansible.builtin.command:
        cmd: "{{ ansible_playbook_python }} -m lab add"
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true

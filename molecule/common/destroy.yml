---
- name: Take the lab down
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove the nodes
      ansible.builtin.command:
        cmd: "{{ ansible_playbook_python }} -m lab down"
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true

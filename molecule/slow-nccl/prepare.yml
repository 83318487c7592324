---
- name: Offer NCCL's source
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Put the source on the mirror and name it in the inventory
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", "{{ playbook_dir }}/offer_source.py"]
      environment:
        PYTHONPATH: "{{ playbook_dir }}/../.."
      changed_when: true

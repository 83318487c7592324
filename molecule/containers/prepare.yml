---
- name: Give the nodes Docker and images
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Install Docker, make the images and name one in the inventory
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", "{{ playbook_dir }}/offer_images.py"]
      environment:
        PYTHONPATH: "{{ playbook_dir }}/../.."
      changed_when: true

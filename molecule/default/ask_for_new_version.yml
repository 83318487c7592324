---
- name: Edit the inventory
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Name the next version of vLLM
      ansible.builtin.replace:
        path: "{{ hostvars.spark1.inventory_file }}"
        regexp: "spark_vllm_version: 0.31.0"
        replace: "spark_vllm_version: 0.32.0"
      register: edit
      failed_when: edit is not changed

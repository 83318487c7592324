---
- name: An owner's own playbook
  hosts: spark
  become: true
  gather_facts: false
  vars:
    spark_api_port: 8123
    spark_extra_packages: [lab-extra==1.0.0]
  roles:
    - gb10.cluster.qsfp_network
    - gb10.cluster.nccl
    - gb10.cluster.vllm_env
    - gb10.cluster.model
    - gb10.cluster.firewall
    - gb10.cluster.gateway
    - gb10.cluster.ray_head
    - gb10.cluster.ray_worker
    - gb10.cluster.vllm_serve
    - gb10.cluster.safeguards
    - gb10.cluster.watchdog

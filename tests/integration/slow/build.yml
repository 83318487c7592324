---
- name: Build NCCL and install a release on it
  hosts: spark
  become: true
  gather_facts: false
  roles:
    - gb10.cluster.nccl
    - gb10.cluster.vllm_env

---
- name: Set up one replica on two nodes each
  ansible.builtin.import_playbook: gb10.cluster.site
  vars:
    spark_nodes_per_replica: 2

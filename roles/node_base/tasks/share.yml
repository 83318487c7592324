---
- name: Make this run's secret for copying
  ansible.builtin.set_fact:
    _node_base_secret: "{{ lookup('ansible.builtin.password', '/dev/null', chars=['ascii_letters', 'digits'], length=40) }}"
  run_once: true  # noqa: run-once[task]
  no_log: true

# Giving the lock back ends this.
- name: Let the nodes copy from each other over the fabric
  gb10.cluster._node:
    call: job.share
    spec: "{{ _preflight_plan.nodes[inventory_hostname].share }}"
    secret: "{{ _node_base_secret }}"

---
- name: Keep other runs out
  ansible.builtin.import_tasks: lock.yml

- name: Install the service's user, our folders and gb10-node
  gb10.cluster._install:
    program: "{{ lookup('gb10.cluster._private', 'program') }}"

- name: Install the system packages that are missing
  when: _preflight_plan.nodes[inventory_hostname].system_packages | length > 0
  block:
    - name: Start apt
      gb10.cluster._job:
        name: system
        spec:
          packages: "{{ _preflight_plan.nodes[inventory_hostname].system_packages }}"
          lock_timeout: "{{ _preflight_plan.dpkg_lock_timeout }}"
        downloads: "{{ lookup('gb10.cluster._private', 'proxies') }}"

    - name: Wait for apt
      gb10.cluster._job_wait:
        names: [system]

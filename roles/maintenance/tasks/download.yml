---
- name: Prepare for a job
  ansible.builtin.import_tasks: for_jobs.yml
  vars: {_gb10_phase: Download}

- name: Start downloading the updates
  gb10.cluster._node:
    call: job.start
    name: update-download
    spec: "{{ _maintenance_decided.jobs[inventory_hostname] | combine({'install': false}) }}"
    downloads: "{{ _preflight_inventory.settings | gb10.cluster._downloads }}"

- name: Wait for the download
  gb10.cluster._node:
    call: job.wait
    names: [update-download]

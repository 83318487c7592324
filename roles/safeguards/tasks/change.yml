---
- name: Remove earlyoom or the clock cap, if no longer wanted
  gb10.cluster._node:
    call: teardown.remove_service
    service: "{{ item }}"
  loop: [gb10-earlyoom, gb10-gpu-clock]
  when: item in _preflight_plan.setup[inventory_hostname].removes

- name: Make the folder for journald's settings
  ansible.builtin.file:
    path: /etc/systemd/journald.conf.d
    state: directory
    mode: "0755"
  diff: false
  when: "'/etc/systemd/journald.conf.d/70-gb10.conf' in _preflight_plan.setup[inventory_hostname].writes"

# The plan renders each file from the template of its name, and lists it only if the node's differs.
- name: Write the settings of journald and NetworkManager, and the safeguards' units
  ansible.builtin.copy:
    content: "{{ _preflight_plan.setup[inventory_hostname].writes[item] }}"
    dest: "{{ item }}"
    mode: "0644"
  loop: "{{ _preflight_plan.setup[inventory_hostname].files.safeguards | default([]) }}"

- name: Have NetworkManager keep the fabric's addresses while a peer is off
  ansible.builtin.command: systemctl try-reload-or-restart NetworkManager.service  # noqa: command-instead-of-module
  changed_when: true
  when: "'/etc/NetworkManager/conf.d/70-gb10-carrier.conf' in _preflight_plan.setup[inventory_hostname].writes"

- name: Move the journal to the disk
  when: "'/etc/systemd/journald.conf.d/70-gb10.conf' in _preflight_plan.setup[inventory_hostname].writes"
  block:
    - name: Restart journald, which keeps the services' streams
      ansible.builtin.systemd_service:
        name: systemd-journald
        state: restarted

    - name: Flush the journal
      ansible.builtin.command: journalctl --flush
      changed_when: true

- name: Start earlyoom
  ansible.builtin.systemd_service:
    name: gb10-earlyoom
    state: "{{ _preflight_plan.setup[inventory_hostname].starts['gb10-earlyoom'] }}"
    enabled: true
    daemon_reload: true
  when:
    - "'gb10-earlyoom' in _preflight_plan.setup[inventory_hostname].starts"
    - not ansible_check_mode or '/etc/systemd/system/gb10-earlyoom.service' not in _preflight_plan.setup[inventory_hostname].writes

- name: Cap the GPU's clock, or take back a cap that it refuses
  block:
    - name: Cap the GPU's clock
      ansible.builtin.systemd_service:
        name: gb10-gpu-clock
        state: "{{ _preflight_plan.setup[inventory_hostname].starts['gb10-gpu-clock'] }}"
        enabled: true
        daemon_reload: true
      when:
        - "'gb10-gpu-clock' in _preflight_plan.setup[inventory_hostname].starts"
        - not ansible_check_mode or '/etc/systemd/system/gb10-gpu-clock.service' not in _preflight_plan.setup[inventory_hostname].writes
      any_errors_fatal: false  # else the other nodes would lose their caps too

  rescue:
    - name: Read why the GPU refuses
      ansible.builtin.shell: journalctl --sync && journalctl --quiet --output=cat --lines=8 --unit=gb10-gpu-clock
      changed_when: false
      register: _safeguards_refusal

    - name: Remove the cap
      gb10.cluster._node:
        call: teardown.remove_service
        service: gb10-gpu-clock

    - name: Report the refusal
      ansible.builtin.fail:
        msg: |-
          nvidia-smi does not cap the GPU's clock. Change or unset spark_gpu_clock_limit. The journal says:
          {{ _safeguards_refusal.stdout }}

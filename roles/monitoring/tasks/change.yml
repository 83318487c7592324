---
- name: Bring the services to the plan
  vars:
    monitoring_setup: "{{ _preflight_plan.setup[inventory_hostname] }}"
    monitoring_units: [gb10-metrics, gb10-node-exporter, gb10-alertmanager, gb10-prometheus]
  block:
    - name: Remove the services that are no longer wanted, with their data
      gb10.cluster._node:
        call: teardown.remove_service
        service: "{{ item }}"
      loop: "{{ monitoring_units | select('in', monitoring_setup.removes) }}"

    - name: Write where alerts are posted
      ansible.builtin.copy:
        content: "{{ _preflight_inventory.settings | gb10.cluster._alert_url }}"
        dest: /etc/gb10/alert-url
        mode: "0600"
      no_log: true
      diff: false
      when: monitoring_setup.alert_url and _preflight_inventory.has_alert_url

    - name: Stop posting alerts
      ansible.builtin.file:
        path: /etc/gb10/alert-url
        state: absent
      when: monitoring_setup.alert_url and not _preflight_inventory.has_alert_url

    # The plan renders each file from the template of its name, and lists it only if the node's differs.
    - name: Write the units and settings of monitoring
      ansible.builtin.copy:
        content: "{{ monitoring_setup.writes[item] }}"
        dest: "{{ item }}"
        mode: "0644"
      loop: "{{ monitoring_setup.files.monitoring | default([]) }}"

    - name: Start the services of monitoring
      ansible.builtin.systemd_service:
        name: "{{ item }}"
        state: "{{ monitoring_setup.starts[item] }}"
        enabled: true
        daemon_reload: true
      loop: "{{ monitoring_units | select('in', monitoring_setup.starts) }}"
      when: not ansible_check_mode or '/etc/systemd/system/' ~ item ~ '.service' not in monitoring_setup.writes

    - name: Wait until Prometheus and the others listen
      ansible.builtin.wait_for:
        port: "{{ _preflight_inventory.request.monitoring_ports[item] }}"
        timeout: 120
        msg: "{{ item }} did not start. See `journalctl -u {{ item }}` on this node."
      loop: "{{ monitoring_units[1:] | select('in', monitoring_setup.starts) }}"
      when: not ansible_check_mode

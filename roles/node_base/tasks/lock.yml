---
# Of two runs that begin at the same moment, the one that gets the first node goes on.
- name: Take the lock
  any_errors_fatal: true
  vars: {_gb10_phase: Prepare}
  when: not ansible_check_mode
  block:
    - name: Lock the first node against other runs
      gb10.cluster._lock:
        action: take
        settings: "{{ _preflight_inventory.settings }}"
        damage_is_named: "{{ _preflight_plan is defined }}"
      when: inventory_hostname == ansible_play_batch | sort | first
      register: _node_base_first_lock

    - name: Lock the other nodes
      gb10.cluster._lock:
        action: take
        settings: "{{ _preflight_inventory.settings }}"
        damage_is_named: "{{ _preflight_plan is defined }}"
      when: inventory_hostname != ansible_play_batch | sort | first
      register: _node_base_other_lock

    - name: Wait for the ConnectX-7's firmware to be flashed
      gb10.cluster._maintain:
        action: wait
      when: _node_base_first_lock.is_flashing | default(false) or _node_base_other_lock.is_flashing | default(false)

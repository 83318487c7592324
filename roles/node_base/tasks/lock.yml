---
- name: Keep other runs out, and wait while the ConnectX-7's firmware is flashed
  gb10.cluster._lock:
    action: take
    settings: "{{ _preflight_inventory.settings }}"
    damage_is_named: "{{ _preflight_plan is defined }}"
  any_errors_fatal: true
  vars: {_gb10_phase: Prepare}

---
# any_errors_fatal would also end the play for a node that does not answer.
- name: Keep other runs out
  gb10.cluster._lock:
    action: take
    settings: "{{ _preflight_inventory.settings }}"
    waits_for_flash: false
  ignore_unreachable: true

- name: Leave all nodes alone if one could not be locked
  ansible.builtin.fail:
    msg: Another node could not be locked, so nothing was stopped.
  when: ansible_play_hosts | length < ansible_play_hosts_all | length

# A node that does not answer stays in the play, so that the last task can say what that means.
- name: Stop and disable the ranks, and wait until their processes are gone
  gb10.cluster._node:
    call: teardown.halt
    staying: "{{ _teardown_staying.machines | default({}) }}"
    only: "{{ _preflight_inventory.only }}"
  ignore_unreachable: true
  register: _teardown_halted

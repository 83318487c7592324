---
- name: Keep other runs out
  gb10.cluster._lock:
  any_errors_fatal: true
  ignore_unreachable: true
  when: not ansible_check_mode

# A node that does not answer stays in the play, so that the last task can say what that means.
- name: Stop and disable the ranks, and wait until their processes are gone
  gb10.cluster._teardown:
    action: halt
    staying: "{{ _teardown_staying.machines | default({}) }}"
  ignore_unreachable: true
  register: _teardown_halted

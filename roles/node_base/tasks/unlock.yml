---
- name: Let other runs in again
  gb10.cluster._lock:
    release: true
  ignore_unreachable: true
  when: not ansible_check_mode

---
- name: Let other runs in again
  gb10.cluster._lock:
    action: give_back
  ignore_unreachable: true

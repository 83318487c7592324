---
- name: Run the watchdog
  gb10.cluster._watchdog:

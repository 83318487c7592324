---
# Of two runs that begin at the same moment, the one that gets the first node goes on.
- name: Take the lock
  any_errors_fatal: true
  when: not ansible_check_mode
  block:
    - name: Lock the first node against other runs
      gb10.cluster._lock:
      when: inventory_hostname == ansible_play_batch | sort | first

    - name: Lock the other nodes
      gb10.cluster._lock:
      when: inventory_hostname != ansible_play_batch | sort | first

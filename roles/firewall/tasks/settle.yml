---
- name: Stop letting in addresses that only the old deployment used
  gb10.cluster._firewall:
    settled: true
  when: _firewall_applied.provisional

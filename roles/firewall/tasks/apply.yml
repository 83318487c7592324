---
- name: Close the ports of Ray and vLLM to the LAN
  gb10.cluster._firewall:
  register: _firewall_applied

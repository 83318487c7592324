---
argument_specs:
  main:
    short_description: Close the ports of Ray and vLLM to everything but the nodes
    description: One nftables table of our own. Other programs' ports and rules stay as they are.
    options:
      spark_firewall:
        type: bool
        default: true
        description: With V(false) the table is removed, and the LAN can reach Ray and vLLM's own port.

---
argument_specs:
  main:
    short_description: Address both halves of the cabled QSFP ports at MTU 9000, and prove every path
    description:
      - Writes one netplan file, validates it first and applies it only on a real change.
      - The node undoes the change by itself if the apply crashes or the controller cannot come back.
    options:
      spark_topology:
        type: str
        default: auto
        choices: [auto, pair, ring, switch]
        description: The cabling to insist on. V(auto) takes what the wires show.
      spark_existing_fabric:
        type: str
        default: stop
        choices: [stop, use, replace]
        description: What to do if other files already configure the QSFP ports. V(replace) keeps a backup.
      spark_fabric_network:
        type: str
        default: 192.168.100.0
        description: Where the fabric's /24s start; each cable or switch takes two. A prefix shorter than /24 bounds them.
      spark_fabric_confirm_timeout:
        type: int
        default: 120
        description: Seconds after which a node undoes a network change that the controller has not confirmed.

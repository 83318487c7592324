---
argument_specs:
  main:
    short_description: Restart all ranks of a replica that has stopped making tokens
    description: It runs on every node, and needs neither the controller nor SSH between the nodes.
    options:
      spark_watchdog:
        type: bool
        default: true
        description: With V(false) the watchdog is removed.
      spark_watchdog_patience:
        type: int
        default: 60
        description: Seconds within which the restart of a dead or stuck replica begins.
      spark_watchdog_restarts:
        type: int
        default: 5
        description: After so many restarts in a row that did not last, it gives up and says so.
      spark_watchdog_port:
        type: int
        default: 8872
        description: The port on which the nodes' watchdogs talk to each other.

---
argument_specs:
  main:
    short_description: Private - update, reboot or restart one group of nodes at a time
    description: Each group is drained and stopped, worked on, checked, and proved before it gets requests again.
    options:
      maintenance_kind:
        type: str
        required: true
        choices: [update, reboot, restart, start]
        description: What to do.
      spark_update_firmware:
        type: bool
        default: false
        description: Let an update also install firmware with C(fwupdmgr). That cannot be undone.
      spark_reboot_timeout:
        type: int
        default: 1800
        description: Seconds that a node may take to come back from a reboot. With new firmware, expect about 900.
      spark_lend:
        type: str
        description: The node that C(lend.yml) lends, by its name in the inventory. Other playbooks refuse it.
      spark_reclaim:
        type: str
        description: The lent node that C(reclaim.yml) or C(update.yml) takes back. It is for C(-e).

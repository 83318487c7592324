---
argument_specs:
  main:
    short_description: Take the units, the user, the folders, the secrets and the network files off all nodes
    description: The weights and the Debian packages stay. It works on bare and half-installed nodes.
    options:
      spark_remove:
        type: str
        description: The node that C(remove_node.yml) takes out, by its name in the inventory. Other playbooks refuse it.
      spark_confirm:
        type: raw
        description: >-
          Answers the question in advance: V(yes) for C(uninstall.yml), for maintenance and for a run that loses
          nodes, TLS, history or keys, or brings back what was rolled back; the node's name for C(remove_node.yml).
          Give it with C(-e).
      spark_keep_models:
        type: bool
        default: true
        description: Leave the weights on a node that is uninstalled or removed.

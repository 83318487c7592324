---
requires_ansible: ">=2.19.0"
plugin_routing:
  modules:
    _credentials:
      action_plugin: gb10.cluster._on_node
    _fabric:
      action_plugin: gb10.cluster._on_node
    _firewall:
      action_plugin: gb10.cluster._on_node
    _gateway:
      action_plugin: gb10.cluster._on_node
    _job:
      action_plugin: gb10.cluster._on_node
    _maintain:
      action_plugin: gb10.cluster._on_node

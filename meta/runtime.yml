---
requires_ansible: ">=2.19.0"
plugin_routing:
  modules:
    _fabric_wait:
      action_plugin: gb10.cluster._follow
    _job_wait:
      action_plugin: gb10.cluster._follow

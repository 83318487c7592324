---
argument_specs:
  main:
    short_description: Run a Ray worker under systemd on every node but its replica's lead
    description: Needs the release of vllm_env, and takes its settings from the variables of ray_head. Play it on the whole group.
    options: {}

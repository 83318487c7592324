---
argument_specs:
  main:
    short_description: Private - change what serves, one replica at a time, and undo a change that fails its proof
    description: Installs, upgrades and rollbacks all go through this role. Its task files may change in any release.
    options: {}

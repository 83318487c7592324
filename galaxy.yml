---
namespace: gb10
name: cluster
version: 0.2.0
readme: README.md
authors:
  - The gb10.cluster contributors
description: Turn NVIDIA DGX Sparks into a dependable vLLM cluster.
license:
  - Apache-2.0
tags: [linux, infrastructure, networking, nvidia, vllm]
dependencies: {}
build_ignore:
  - ".*"
  - Makefile
  - ansible.cfg
  - benchmarks
  - collections
  - dist
  - lab
  - molecule
  - pyproject.toml
  - scripts
  - spark-pair
  - spark-switch
  - spark-team
  - spark-trio
  - src
  - tests
  - gb10-doctor-*
  # The wrappers for a checkout. The playbooks themselves are in playbooks/.
  - check.yml
  - doctor.yml
  - lend.yml
  - poweroff.yml
  - reboot.yml
  - reclaim.yml
  - remove_node.yml
  - restart.yml
  - rollback.yml
  - site.yml
  - start.yml
  - stop.yml
  - uninstall.yml
  - update.yml
  - upgrade.yml

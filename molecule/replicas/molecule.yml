---
# Four nodes on a switch become two replicas, and change under load.
ansible:
  env:
    LAB_UP: --nodes 4 --topology switch --engine fake
  playbooks:
    converge: converge.yml

---
# A pair that serves from images in real Docker: a pull, a mod, an archive, a rollback, and the way back to a venv.
ansible:
  env:
    LAB_UP: --nodes 2 --engine fake
  playbooks:
    prepare: prepare.yml
scenario:
  test_sequence: [create, prepare, converge, verify, destroy]

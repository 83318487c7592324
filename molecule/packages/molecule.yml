---
# A wheel, a git URL and a Galaxy tarball, each installed outside the checkout. The tests run site.yml from them.
ansible:
  env:
    LAB_UP: --nodes 1 --engine fake
scenario:
  test_sequence: [destroy, create, verify, destroy]

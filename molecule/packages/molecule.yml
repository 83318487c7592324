---
# A wheel, a git URL and a Galaxy tarball, each installed outside the checkout. The tests run site.yml from them.
ansible:
  env:
    LAB_UP: --nodes 1 --engine fake
    GB10_LAB_NO_SHORTCUTS: "1"
scenario:
  test_sequence: [create, verify, destroy]

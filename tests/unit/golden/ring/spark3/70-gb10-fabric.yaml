# Written by gb10.cluster, format 1. The next run of site.yml replaces any edit.
network:
  version: 2
  ethernets:
    enp1s0f1np1:
      addresses:
      - 192.168.102.12/24
      mtu: 9000
      dhcp4: false
      dhcp6: false
      accept-ra: false
      link-local: []
      optional: true
    enP2p1s0f1np1:
      addresses:
      - 192.168.103.12/24
      mtu: 9000
      dhcp4: false
      dhcp6: false
      accept-ra: false
      link-local: []
      optional: true
    enp1s0f0np0:
      addresses:
      - 192.168.104.12/24
      mtu: 9000
      dhcp4: false
      dhcp6: false
      accept-ra: false
      link-local: []
      optional: true
    enP2p1s0f0np0:
      addresses:
      - 192.168.105.12/24
      mtu: 9000
      dhcp4: false
      dhcp6: false
      accept-ra: false
      link-local: []
      optional: true

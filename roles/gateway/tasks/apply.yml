---
- name: Run the gateway on the head
  gb10.cluster._gateway:

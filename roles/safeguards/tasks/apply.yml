---
- name: Keep the journal on disk, and set earlyoom and the GPU's clock cap as asked
  gb10.cluster._safeguards:

---
preflight_concerns: [fabric, nccl, release, model, service, firewall, gateway, safeguards, watchdog]

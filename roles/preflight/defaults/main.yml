---
preflight_concerns: [fabric, nccl, release, model, service]

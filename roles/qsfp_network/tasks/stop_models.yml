---
- name: Stop the models, because addresses that they use have to change
  gb10.cluster._node:
    call: step.take
    step: stop
    request: {units: [ray-head, ray-worker, vllm-serve], every_model: true}

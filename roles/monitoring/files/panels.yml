---
# The charts of the dashboard, and of the one for Grafana. $window is the span of a rate, and the units are Grafana's.
# `needs` names what a cluster must have for the chart to show anything.
- title: Decode speed of one request
  unit: "suffix: tok/s"
  legend: [model]
  query: >-
    sum by (model) (rate(vllm:inter_token_latency_seconds_count[$window]))
    / sum by (model) (rate(vllm:inter_token_latency_seconds_sum[$window]))
- title: Prefill speed of one request
  unit: "suffix: tok/s"
  legend: [model]
  query: >-
    sum by (model) (rate(vllm:request_prefill_kv_computed_tokens_sum[$window]))
    / sum by (model) (rate(vllm:request_prefill_time_seconds_sum[$window]))
- title: Tokens generated
  unit: "suffix: tok/s"
  legend: [model]
  query: sum by (model) (rate(vllm:generation_tokens_total[$window]))
- title: Time to first token, 95th percentile
  unit: s
  legend: [model]
  query: histogram_quantile(0.95, sum by (model, le) (rate(vllm:time_to_first_token_seconds_bucket[$window])))
- title: Requests in the queue
  unit: none
  legend: [model]
  query: sum by (model) (max_over_time(vllm:num_requests_waiting[$window]))
- title: KV cache in use
  unit: percentunit
  legend: [model, node]
  query: max by (model, node) (max_over_time(vllm:kv_cache_usage_perc[$window]))
- title: Draft tokens accepted
  unit: percentunit
  legend: [model]
  needs: a draft model
  query: >-
    sum by (model) (rate(vllm:spec_decode_num_accepted_tokens_total[$window]))
    / sum by (model) (rate(vllm:spec_decode_num_draft_tokens_total[$window]))
- title: Requests by key
  unit: "suffix: /min"
  legend: [key]
  query: 60 * sum by (key) (rate(gb10_requests_total[$window]))
- title: Requests by status
  unit: "suffix: /min"
  legend: [status]
  query: 60 * sum by (status) (rate(gb10_requests_total[$window]))
- title: Available memory
  unit: bytes
  legend: [node]
  query: min_over_time(gb10_memory_available_bytes[$window])
- title: Time stalled for memory
  unit: percentunit
  legend: [node]
  query: rate(gb10_memory_stalled_seconds_total{tasks="some"}[$window])
- title: Processor use
  unit: percentunit
  legend: [node]
  query: 1 - avg by (node) (rate(node_cpu_seconds_total{mode="idle"}[$window]))
- title: GPU use
  unit: percentunit
  legend: [node]
  needs: a GPU
  query: avg_over_time(gb10_gpu_use_ratio[$window])
- title: GPU clock
  unit: hertz
  legend: [node]
  needs: a GPU
  query: avg_over_time(gb10_gpu_clock_hertz[$window])
- title: GPU power
  unit: watt
  legend: [node]
  needs: a GPU
  query: avg_over_time(gb10_gpu_power_watts[$window])
- title: GPU temperature
  unit: celsius
  legend: [node]
  needs: a GPU
  query: max_over_time(gb10_gpu_temperature_celsius[$window])
- title: RDMA traffic
  unit: Bps
  legend: [node, interface]
  needs: RDMA
  query: sum by (node, interface) (rate(gb10_fabric_roce_bytes_total[$window]))

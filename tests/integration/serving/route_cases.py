"""Requests that a named key may and may not make, as a method and a target. The routes are those of vLLM 0.34."""

_USING = """
/v1/chat/completions /v1/chat/completions/batch /v1/chat/completions/render /v1/chat/completions/derender
/v1/completions /v1/completions/render /v1/completions/derender /v1/responses /v1/responses/render
/v1/responses/resp_0a1b/cancel /v1/messages /v1/messages/count_tokens /v1/messages/render /cohere/v2/chat
/cohere/v2/chat/render /inference/v1/generate /invocations /v1/decisions /v1/systemone /generative_scoring
/v1/embeddings /v2/embed /pooling /classify /score /v1/score /rerank /v1/rerank /v2/rerank /v1/audio/transcriptions
/v1/audio/translations /tokenize /detokenize /v1/messages?beta=true /v1/completions/
"""
_READING = "/v1/models /v1/models/lab%2Ftiny-chat /v1/responses/resp_0a1b /tokenizer_info /version /metrics"
_CONTROLLING = """
/pause /resume /sleep /wake_up /abort_requests /inference/v1/abort_requests /v1/load_lora_adapter
/v1/unload_lora_adapter /collective_rpc /update_weights /init_weight_transfer_engine /reset_prefix_cache
/scale_elastic_ep /checkpoint/prepare /start_profile /v1/fault_tolerance/apply /a_route_of_a_later_version
"""
_MISSPELT = """
/%70ause /pause/ //pause /pause?/v1/completions /pause;/v1/completions /pause/v1/completions /v1/completions/../../pause
/v1/completions/%2e%2e/%2e%2e/pause /v1/completions%2f..%2f..%2fpause /v1/completionsX /V1/completions
/v1/responses/../cancel /v1/responses/a%2f..%2f../cancel http://gateway/pause /v1/models /metrics
"""
_PRYING = """
/server_info /is_paused /kv_event_sources /openapi.json /v1/completions /v1/modelsX /v1/models/../../server_info
/v1/models/%2e%2e%2f%2E%2E/server_info /v1/responses/%2e%2e
"""
ALLOWED = [*(("POST", path) for path in _USING.split()), *(("GET", path) for path in _READING.split())]
REFUSED = [
    *(("POST", path) for path in (_CONTROLLING + _MISSPELT).split()),
    *(("GET", path) for path in _PRYING.split()),
    ("DELETE", "/v1/responses/resp_0a1b"),
]

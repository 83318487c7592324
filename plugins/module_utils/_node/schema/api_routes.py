"""The routes of vLLM 0.31 to 0.34 that use a model, or read its name, version or metrics.

A key of spark_api_keys has only these. All others, also those of a later vLLM or of a plugin, are the main key's. Each
entry is a regular expression for the whole path as it was sent. vLLM and the router decode a path first, so an entry
has free text only behind a prefix under which neither has any other route.
"""

WITH_STREAM_OPTIONS = ("/v1/chat/completions", "/v1/completions", "/inference/v1/generate", "/invocations")
# Those that take a place in the engine, and are counted.
WORK = (
    *WITH_STREAM_OPTIONS,
    *("/v1/chat/completions/batch", "/v1/responses", "/v1/messages", "/cohere/v2/chat"),
    *("/v1/decisions", "/v1/systemone", "/generative_scoring", "/v1/audio/(transcriptions|translations)"),
    *("/v1/embeddings", "/v2/embed", "/pooling", "/classify", "(/v1)?/score", "(/v1|/v2)?/rerank"),
)
FOR_NAMED_KEYS = {
    "POST": (
        *WORK,
        *("/v1/(chat/)?completions/(render|derender)", "/v1/responses/(render|[A-Za-z0-9_-]+/cancel)"),
        *("/v1/messages/(count_tokens|render)", "/cohere/v2/chat/render", "/tokenize", "/detokenize"),
    ),
    "GET": (
        *("/v1/models(/.+)?", "/v1/responses/[A-Za-z0-9_-]+", "/v1/realtime"),
        *("/tokenizer_info", "/version", "/metrics(/.+)?"),
    ),
}

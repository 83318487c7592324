---
format: 1
model: Qwen/Qwen3-Reranker-0.6B
architectures: []  # it has a chat model's
size_gb: 2
fewest_nodes: 1
most_nodes: 1
oldest_vllm: 0.31.0  # the oldest in which we have seen a reranker take a template
args:
  gpu-memory-utilization: 0.1
  runner: pooling
  max-model-len: 8192
  # It was trained to answer "yes" or "no". This makes vLLM score by those two tokens.
  hf-overrides:
    architectures: [Qwen3ForSequenceClassification]
    classifier_from_token: ["no", "yes"]
    is_original_qwen3_reranker: true
  # The prompt that it was trained on. vLLM passes the query and then the document as messages.
  chat-template: "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct \
    provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n<|im_start|>user\n\
    <Instruct>: Given a web search query, retrieve relevant passages that answer the query\n\
    <Query>: {{ messages[-2].content }}\n<Document>: {{ messages[-1].content }}<|im_end|>\n\
    <|im_start|>assistant\n<think>\n\n</think>\n{{ '\\n' }}"

---
argument_specs:
  main:
    short_description: Put the model's files on each node
    description: The head downloads once and can resume; the others copy over the fabric. Every file is verified.
    options:
      spark_model:
        type: str
        default: Qwen/Qwen3-4B-Instruct-2507
        description: A Hugging Face id, or the absolute path of a folder on the head.
      spark_model_revision:
        type: str
        default: main
        description: A branch, tag or commit. It is looked up once; name a commit to move on.
      spark_hf_token:
        type: str
        no_log: true
        description: A Hugging Face token, for gated and private models. Only the head gets it, and does not store it.

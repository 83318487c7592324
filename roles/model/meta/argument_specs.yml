---
argument_specs:
  main:
    short_description: Put the model's files on each node
    description: The head downloads once and can resume; the others copy over the fabric. Every file is verified.
    options:
      spark_model:
        type: str
        default: Qwen/Qwen3-4B-Instruct-2507
        description: A preset (C(gb10 models) lists them), a Hugging Face id, or the absolute path of a folder on the head.
      spark_model_revision:
        type: str
        default: main
        description: A branch, tag or commit. It is looked up once; name a commit to move on.
      spark_hf_token:
        type: str
        no_log: true
        description: A Hugging Face token, for gated and private models. Only the head gets it, and does not store it.
      spark_draft_model:
        type: str
        description: A second model for speculative decoding, named like C(spark_model). It is fetched and copied with the first.
      spark_model_files:
        type: dict
        default: {}
        description: More files that the model needs at its start, each a name with its URL or its path on the head.
      spark_recipe:
        type: str
        description: A community recipe file on the controller, in place of C(spark_model).
      spark_recipe_defaults:
        type: dict
        default: {}
        description: Values over the recipe's own C(defaults).
      spark_recipe_consent:
        type: bool
        default: false
        description: Allow the recipe's mods and hooks, which are someone else's shell scripts, to run as root in its container.

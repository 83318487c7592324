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
      spark_models:
        type: dict
        description: >-
          Several models by name, in place of C(spark_model) or C(spark_recipe). Each has C(model) or C(recipe), and may have
          C(revision), C(nodes), C(nodes_per_replica), C(memory), C(args), C(env), C(aliases), C(adapters), C(executor),
          C(vllm_version), C(image), C(draft_model), C(files), C(known_answer), C(recipe_defaults), C(runtime), C(on_request) and
          C(idle_minutes).
      spark_serve:
        type: list
        elements: str
        description: Which of C(spark_models) run. The others are staged and gated. The default is all that are not on request.
      spark_use:
        type: list
        elements: str
        description: Which of C(spark_models) run from now on, in place of C(spark_serve). It is for C(-e); the cluster remembers it.
      spark_only:
        type: list
        elements: str
        default: []
        description: Which of C(spark_models) one run changes, stops, rolls back or checks. It is for C(-e). The default is all.
      spark_model_revision:
        type: str
        default: main
        description: A branch, tag or commit. It is looked up once; name a commit to move on.
      spark_model_store:
        type: str
        default: /var/lib/gb10/models
        description: Where each node keeps the weights, such as a folder on another disk or on a share that all nodes mount.
      spark_model_caches:
        type: list
        elements: str
        description: >-
          Folders, on any node, from which files are taken before they are downloaded. C(~) is the login user's home.
          The default is the login user's and root's Hugging Face caches.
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
        description: More files that the model needs at its start, each a name with its URL, or with the path of a file or folder on the head.
      spark_recipe:
        type: str
        description: A community recipe file on the controller, in place of C(spark_model).
      spark_recipe_defaults:
        type: dict
        default: {}
        description: Values over the recipe's own C(defaults).
      spark_recipe_mods:
        type: list
        elements: str
        default: []
        description: Further folders on the controller in which a recipe's mods are looked for, such as a checkout of eugr/spark-vllm-docker.
      spark_recipe_consent:
        type: bool
        default: false
        description: Allow the recipe's mods and hooks, which are someone else's shell scripts, to run as root in its container.

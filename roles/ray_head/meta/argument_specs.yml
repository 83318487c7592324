---
argument_specs:
  main:
    short_description: Run Ray's head under systemd on each replica's lead
    description: Needs the release of vllm_env. Play it on the whole group; a cluster of one node needs no Ray and gets none.
    options:
      spark_ray_port:
        type: int
        default: 6379
        description: The port of Ray's head.
      spark_ray_object_store_mib:
        type: int
        default: 1024
        description: The size of Ray's object store on each node. Left to itself, Ray takes 30% of the memory.
      spark_ray_memory_threshold:
        type: float
        default: 1.0
        description: The share of a node's memory, weights included, above which Ray's OOM killer ends a rank. V(1.0) turns the killer off.

---
argument_specs:
  main:
    short_description: Read every node once, make the plan, and report all problems before anything changes
    description:
      - Checks the inventory, then each node's platform, GPU, driver, CUDA, memory, disk and cables. It changes nothing.
      - Every other role runs it first, so each needs the whole group C(spark) in its play, with C(become).
    options:
      spark_node:
        type: int
        description: A host's own number, from 1 to 245. The lowest is the head; fabric addresses end in 9 plus this number.
      spark_skip_checks:
        type: list
        elements: str
        default: []
        choices: [platform, gpu, driver, cuda, memory, shares, disk, ring, model_fit, kernels, drift, gpu_probe, host, rehearsal, answer, speed,
                  packages, sources, split, recipe]
        description: Checks to waive. What they find is reported as skipped. With V(drift) waived, a changed release is not repaired.
      spark_as_of:
        type: float
        description: >-
          Up to when this inventory has the cluster's changes. C(gb10 init) writes it, and a run asks before it undoes
          a later one.
      spark_cuda_home:
        type: str
        default: /usr/local/cuda
        description: The CUDA toolkit on the nodes.
      preflight_concerns:
        type: list
        elements: str
        choices: [fabric, nccl, release, model, service, firewall, gateway, safeguards, watchdog, monitoring]
        description: What to plan and check beyond the machines and their cables. The default is everything.

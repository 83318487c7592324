---
argument_specs:
  main:
    short_description: Keep a node reachable when its memory runs out, and keep its journal across reboots
    options:
      spark_earlyoom:
        type: bool
        default: false
        description: Run earlyoom, which ends the engine before exhausted memory freezes the machine.
      spark_gpu_clock_limit:
        type: int
        description: A cap on the GPU's clock in MHz, set again at every boot. A host may have its own.

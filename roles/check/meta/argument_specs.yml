---
argument_specs:
  main:
    short_description: Check kernels, GPUs, drift, the fabric and known host faults, and fail if anything is wrong
    description: It only reads, is safe while the model serves, and works on bare nodes.
    options:
      spark_check_files:
        type: bool
        default: false
        description: Hash every file of the release, its wheels and the weights. Otherwise only the release's files written since its installation are hashed.
      spark_check_bandwidth:
        type: bool
        default: false
        description: Measure each half of each link. This takes bandwidth from a serving model for some seconds.
      spark_check_report:
        type: str
        description: A file on the controller to write the report to, as JSON.

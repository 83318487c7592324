---
argument_specs:
  main:
    short_description: Install the same immutable release of vLLM and Ray on each node
    description: The head resolves one lock with hashes and downloads its wheels; the others copy them. It also builds the release's NCCL.
    options:
      spark_vllm_version:
        type: str
        default: 0.34.0
        description: The vLLM to run. With C(spark_vllm_source), the version that the build counts as.
      spark_extra_packages:
        type: list
        elements: str
        default: []
        description: More requirements for the release. They must exist as wheels.
      spark_package_overrides:
        type: list
        elements: str
        default: []
        description: Requirements that replace what other packages ask for.
      spark_package_index:
        type: str
        description: A mirror of the Python package index. Changing it makes no new release.
      spark_package_extra_indexes:
        type: list
        elements: str
        default: []
        no_log: true
        description: More indexes. A package that one of them has comes from there.
      spark_vllm_lock:
        type: str
        description: A lock of your own on the controller, a requirements file with hashes, to use in place of resolving.
      spark_runtime:
        type: str
        default: venv
        choices: [venv, container]
        description: Whether the release is a locked environment or a container image.
      spark_image:
        type: str
        description: The image for V(container), as a reference or as the absolute path of an archive on the head. The default is the recipe's or preset's.
      spark_vllm_source:
        type: dict
        default: {}
        description: Build vLLM from a git C(ref), and optionally C(repo) and more, in place of its wheel.
      spark_triton_source:
        type: dict
        default: {}
        description: Build Triton likewise.
      spark_source_jobs:
        type: int
        description: The most parallel jobs of a source build. Memory may allow fewer.
      spark_patches:
        type: list
        elements: str
        default: []
        description: Diff files on the controller, applied in order to the release's installed packages.
      spark_fp8_fallback:
        type: raw
        default: auto
        choices: [auto, "yes", "no"]
        description: Turn CUTLASS's FP8 kernels off. V(auto) does when they cannot run and the release is otherwise sound.

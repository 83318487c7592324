---
argument_specs:
  main:
    short_description: Build NCCL for sm_121 on each node
    description: The build is named after its source, flags and CUDA release, and is never repeated. The fabric must be up.
    options:
      spark_nccl_source:
        type: str
        default: build
        choices: [build, wheel]
        description: V(wheel) builds nothing and uses the copy that torch brings.
      spark_nccl_repo:
        type: str
        default: https://github.com/NVIDIA/nccl.git
        description: The git repository to build from.
      spark_nccl_ref:
        type: str
        default: v2.30.7-1
        description: A tag, branch or full commit. A branch is fetched once and then stays where it was.
      spark_nccl_archive:
        type: str
        description: A tar archive of the source in place of git, as a URL or an absolute path on the head.
      spark_nccl_archive_sha256:
        type: str
        description: The checksum that the archive must have.
      spark_nccl_make_args:
        type: dict
        default: {}
        description: More variables for C(make src.build).
      spark_nccl_jobs:
        type: int
        description: Compilers to run at once. By default one for each core, as far as free memory gives each 2 GiB.

"""Make the lab build real NCCL."""

import shutil

from lab import Lab
from lab.engines import REAL_NCCL_MAKE_ARGS, real_nccl_source
from lab.host import CACHE
from lab.owner import Owner

lab, source = Lab(), real_nccl_source(CACHE)
shutil.copy(source, lab.mirror.files)
Owner(lab).set(
    spark_nccl_source="build",
    spark_nccl_archive=f"{lab.mirror.url}/files/{source.name}",
    spark_nccl_make_args=REAL_NCCL_MAKE_ARGS,
    spark_nccl_jobs=1,
)

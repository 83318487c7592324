import json
import re
import shutil
import struct
from pathlib import Path

import pytest

from lab.engines import REAL_NCCL_MAKE_ARGS, real_nccl_source
from lab.engines.nccl_source import VERSION
from lab.host import CACHE
from lab.starts import Bare, Made

NODE = "spark1"
PLAYBOOK = str(Path(__file__).with_name("build.yml"))
MAPS = """
import ctypes, json, torch
mapped = sorted({line.split()[-1] for line in open('/proc/self/maps') if 'libnccl.so' in line})
version = ctypes.c_int()
ctypes.CDLL('libnccl.so.2').ncclGetVersion(ctypes.byref(version))
print(json.dumps({'mapped': mapped, 'version': version.value, 'cuda': torch.version.cuda}))
"""
FATBIN_MAGIC = 0xBA55ED50
CUBIN = 2


def cubins(section):
    """The architecture of each cubin in an .nv_fatbin section, which is a row of containers that hold entries."""
    start = 0
    while (start := section.find(struct.pack("<I", FATBIN_MAGIC), start)) >= 0:
        header, size = struct.unpack_from("<HQ", section, start + 6)
        entry, start = start + header, start + header + size
        while entry < start:
            kind, header, size, architecture = struct.unpack_from("<H2xIQ12xI", section, entry)
            if kind == CUBIN:
                yield architecture
            entry += header + size


def build(owner):
    mirror, source = owner.lab.mirror, real_nccl_source(CACHE)
    shutil.copy(source, mirror.files)
    owner.set(
        spark_nccl_source="build",
        spark_nccl_archive=f"{mirror.url}/files/{source.name}",
        spark_nccl_make_args=REAL_NCCL_MAKE_ARGS,
        spark_nccl_jobs=1,
    )
    owner.play(PLAYBOOK)


pytestmark = [pytest.mark.starts_from(Made(Bare(1, engine="real"), build)), pytest.mark.leaves_as_found]


@pytest.fixture
def library(owner):
    (found,) = owner.sh(NODE, "ls /opt/gb10/nccl/*/lib/libnccl.so.2").split()
    return found


def test_the_library_holds_cubins_for_sm_121(owner, library):
    copy = "/var/tmp/nv_fatbin"
    owner.sh(NODE, f"objcopy --output-target=binary --only-section=.nv_fatbin {library} {copy}")
    found = list(cubins(bytes.fromhex(owner.sh(NODE, f"basenc --base16 --wrap=0 {copy}"))))
    print(f"{len(found)} cubins in {library}")
    # Whatever the flags say, NCCL's Makefile builds its FP8 multicast kernels for sm_100 alone.
    assert set(found) == {100, 121}
    assert found.count(121) > found.count(100)


def test_a_process_of_the_release_maps_the_build(lab, owner, library):
    (python,) = owner.sh(NODE, "ls /opt/gb10/releases/*/venv/bin/python").split()
    seen = json.loads(lab.exec(NODE, "runuser", "--user=gb10", "--", python, "-I", "-B", "-c", MAPS).stdout)
    major, minor, patch = map(int, re.findall(r"\d+", VERSION)[:3])
    assert seen["cuda"]
    assert seen["mapped"] == [library]
    assert seen["version"] == major * 10000 + minor * 100 + patch


def test_a_second_run_builds_nothing(lab, owner, library):
    look = f"stat --format='%i %y' {library} /var/log/gb10/nccl.log"
    before = owner.sh(NODE, look)
    lab.mirror.clear_log()
    assert owner.play(PLAYBOOK).changed == 0
    assert owner.sh(NODE, look) == before
    assert lab.mirror.requests("^/(files|packages)/") == []

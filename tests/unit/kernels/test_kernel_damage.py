import io
import os
import random
import struct
import tracemalloc

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.kernels import (
    fatbin,
    features,
    inspect,
    library,
    sources,
)
from ansible_collections.gb10.cluster.plugins.module_utils._node.kernels.binary import Binary, Span, Unreadable
from ansible_collections.gb10.cluster.plugins.module_utils._node.kernels.rules import Target
from kernel_samples import FATBIN, patched, sample, wheel

SPARK = library.Platform((12, 1), (13, 0), "aarch64")


def read(data):
    return library.read(Binary(io.BytesIO(data)), "a.so", "a.so", SPARK)


def container(targets, payload=0):
    body = b""
    for target in targets:
        kind, flags = {"ptx": 1, "cubin": 2, "lto": 8}[target.kind], {"": 0, "a": 1 << 20, "f": 1 << 21}[target.suffix]
        body += struct.pack("<H2xIQ8xHHI8xQ16x", kind, 64, payload, *target.isa[::-1], target.arch, flags) + bytes(
            payload
        )
    return FATBIN + struct.pack("<HHQ", 1, 16, len(body)) + body


def test_any_fatbins_are_read_back():
    rng = random.Random(2)

    def target():
        kind = rng.choice(["ptx", "cubin", "lto"])
        isa = (9, rng.randrange(9)) if kind == "ptx" else (0, 0)
        return Target(kind, rng.randrange(50, 130), rng.choice(["", "a", "f"]), isa)

    for _ in range(300):
        groups = [[target() for _ in range(rng.randint(1, 6))] for _ in range(rng.randrange(6))]
        data = b"".join(container(group, rng.randrange(99)) + bytes(rng.randrange(200)) for group in groups)
        found = fatbin.fatbins(Binary(io.BytesIO(data)), Span(0, len(data)))
        assert [[entry.target for entry in entries] for entries in found] == groups


def test_every_truncation_is_unreadable():
    data = sample("jit")
    for size in range(len(data)):
        with pytest.raises(Unreadable):
            read(data[:size])


@pytest.mark.parametrize(
    ("offset", "form", "value"), [(0, "<I", 7), (6, "<H", 0), (8, "<Q", 2**63), (20, "<I", 0), (24, "<Q", 2**63)]
)
def test_damaged_fatbin_headers_are_unreadable(offset, form, value):
    data = sample("family")
    with pytest.raises(Unreadable):
        read(patched(data, data.index(FATBIN) + offset, form, value))


@pytest.mark.parametrize("name", ["family", "locked", "jit"])
def test_fuzzed_libraries_are_read_or_refused(name):
    rng, original, outcomes = random.Random(name), sample(name), set()
    headers = [0, *(at for at in range(len(original)) if original.startswith(FATBIN, at))]
    for _ in range(800):
        data = bytearray(original)
        for _ in range(rng.randint(1, 6)):
            near = (
                rng.choice(headers) + rng.randrange(96),
                len(data) - rng.randint(8, 2000),
                rng.randrange(len(data) - 8),
            )
            at, size = rng.choice(near), rng.choice([1, 2, 4, 8])
            data[at : at + size] = rng.choice([bytes(size), b"\xff" * size, rng.randbytes(size)])
        try:
            outcomes.add(read(bytes(data)).report()["status"])
        except Unreadable:
            outcomes.add("unreadable")
    assert {"unreadable", read(original).status} <= outcomes


def test_a_fuzzed_wheel_never_passes_for_a_good_one(tmp_path):
    path = wheel(tmp_path / "a.whl", {"ops.so": sample("locked"), "more.so": sample("locked")})
    rng, original = random.Random(3), path.read_bytes()
    for _ in range(400):
        at = rng.choice([rng.randrange(len(original)), len(original) - rng.randint(1, 130)])
        path.write_bytes(rng.choice([original[:at], patched(original, at, "B", rng.randrange(256))]))
        assert not inspect([path])["ok"]


@pytest.mark.parametrize("limit", ["MAX_WHEEL", "MAX_DIRECTORY", "MAX_LIBRARY"])
def test_wheel_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(sources, limit, 10)
    (problem,) = inspect([wheel(tmp_path / "a.whl", {"a.so": sample("family")})])["problems"]
    assert "the limit of" in problem["message"]


def test_a_zip_bomb_is_not_unpacked(tmp_path):
    (problem,) = inspect([wheel(tmp_path / "a.whl", {"a.so": bytes(65 << 20)})])["problems"]
    assert "50 times its size" in problem["message"]


def test_an_lz4_bomb_is_cut_short():
    assert len(features._lz4((b"\x1fa\x01\x00" + b"\xff" * 2000 + b"\0") * 99)) < 3 * features.MAX_PAYLOAD


def test_pipes_and_broken_links_are_unreadable(tmp_path):
    os.mkfifo(tmp_path / "pipe.so")
    (tmp_path / "link.so").symlink_to("gone")
    (tmp_path / "loop.so").symlink_to("loop.so")
    assert [found["status"] for found in inspect([tmp_path])["libraries"]] == ["unreadable"] * 3


def test_memory_does_not_grow_with_the_file(tmp_path):
    data = sample("family")
    header = data.rindex(struct.pack("<Q", data.index(FATBIN)))  # the section's offset, then its size
    code = container([Target("cubin", 120)], 4000) * 5000
    (tmp_path / "a.so").write_bytes(patched(data, header, "<QQ", len(data), len(code)) + code)
    tracemalloc.start()
    report = inspect([tmp_path])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report["libraries"][0]["sass"] == {"sm_120": 5000}
    assert peak < 256 << 10

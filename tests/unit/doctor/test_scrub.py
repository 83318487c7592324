import tarfile

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import scrub
from ansible_collections.gb10.cluster.plugins.module_utils._node.diagnostics import doctor_collect, excerpt, journal
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading, redactions
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import bundle

PLAIN = scrub.Scrubber([])


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        ("GET https://me:{}@mirror.example/simple", "p@ss-word"),
        ("headers {{'Authorization': 'Bearer {}'}}", "abcdef.ghi"),
        ("non-default args: {{'api_key': ['{}'], 'port': 1}}", "opensesame"),
        ("env HF_TOKEN={} A=b", "opensesame"),
        ("vllm serve m --api-key {}", "opensesame"),
        ("token {} was refused", "hf_" + "aB3" * 11),
        ("https://cdn.example/w?X-Amz-Signature={}&a=b", "0a1b2c3d"),
        ("  {}", "MIIEvQ+/" * 8),
        ("usb 1-1: SerialNumber: {}", "0000:01:00.0"),
        ('DGX_SERIAL_NUMBER="{}"', "1983925001234"),
        ("NVRM: GPU Board Serial Number: {}", "1652922001234"),
        ("NVRM: GPU at PCI:000f:01:00: GPU-{}", "5d1c9f2e-0a3b-4c5d-8e7f-123456789abc"),
        ("link/ether {}", "4c:bb:47:00:11:22"),
    ],
)
def test_what_looks_secret_goes(line, secret):
    cleaned = PLAIN.text(line.format(secret))
    assert scrub.BLANK in cleaned
    assert secret[-5:] not in cleaned


@pytest.mark.parametrize(
    "line",
    [
        "max_num_batched_tokens=131072, tokenizer='/var/lib/gb10/models/a', tokenizer_mode=auto",
        "KeyError: 'model.layers.0.weight'",
        "The model gave no token: Connection refused",
        "sha256 " + "0123456789abcdef" * 4,
        "hf_overrides={} hf_config_path=None 0000:01:00.0 12:30:45",
        "Starting vllm-serve from the release 0.34.0-0123456789ab",
    ],
)
def test_what_a_diagnosis_needs_stays(line):
    assert PLAIN.text(line) == line


def test_a_known_secret_goes_in_any_spelling():
    scrubber = scrub.Scrubber(['a "b"/c&d', "first-line\nsecond-line", ""])
    assert scrubber.text('a \\"b\\"/c&d a%20%22b%22%2Fc%26d sec\x1b[0mond-line') == " ".join([scrub.BLANK] * 3)


def test_a_terminal_obeys_nothing():
    assert PLAIN.text("\x1b[31mred\x1b]0;title\x07 \x1bc\x9b2J\x00\u202e é\tx") == "red \\x1bc\\x9b2J\\x00\\u202e é\tx"


def test_serials_are_read_from_the_machine(tmp_path):
    (tmp_path / "sys/class/dmi/id").mkdir(parents=True)
    (tmp_path / "sys/class/dmi/id/product_serial").write_text("SN4711X\n")
    (tmp_path / "sys/class/dmi/id/board_serial").write_text("Default string\n")
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/dgx-release").write_text('DGX_OTA_VERSION="7.3"\nDGX_SERIAL_NUMBER="198392"\n')
    assert scrub.machine_serials(tmp_path) == ["SN4711X", "198392"]


def test_only_the_head_is_told_the_download_secrets():
    given = {
        "spark_hf_token": "hub-secret",
        "spark_package_index": "https://me:index%2Fsecret@mirror.example/simple",
        "spark_env": {"MY_TOKEN": "env-secret", "NCCL_DEBUG": "INFO"},
    }
    cluster = loading.load({f"spark{n}": {"spark_node": n, **given} for n in (1, 2)})
    assert set(redactions.of(cluster, "spark1")["secrets"]) == {
        "hub-secret",
        "index%2Fsecret",
        "index/secret",
        "env-secret",
    }
    assert redactions.of(cluster, "spark2") == {"secrets": ["env-secret"], "variables": ["env-secret", "INFO"]}


def entry(text, run="a"):
    return journal.Entry(time=0, unit="vllm-serve", text=text, run=run, event="", cursor="")


def test_a_long_run_keeps_its_beginning_its_first_error_and_its_end():
    texts = [f"line {n}" for n in range(9000)] + ["OSError: the cause"] + [f"Error: echo {n}" for n in range(9000)]
    kept, left_out = excerpt.of_journal(map(entry, texts))
    assert {"line 0", "OSError: the cause", "Error: echo 8999"} <= {each["text"] for each in kept}
    assert len(kept) + left_out == len(texts)
    assert len(kept) < 1000


def test_a_crash_loop_keeps_the_last_good_start_and_the_first_failures():
    entries = [entry("Application startup complete." if n in (5, 50) else "crash", str(n)) for n in range(500)]
    kept = [int(each["run"]) for each in excerpt.of_journal(entries)[0]]
    assert kept == [50, 51, 52, 53, *range(494, 500)]


def test_an_entry_of_bytes_from_systemd_belongs_to_its_unit():
    fields = {"MESSAGE": [104, 255], "UNIT": "ray-head.service", "_SYSTEMD_UNIT": "init.scope"}
    found = journal.parse({**fields, "__REALTIME_TIMESTAMP": "1500000", "__CURSOR": "c"})
    assert (found["unit"], found["text"], found["time"]) == ("ray-head", "h\ufffd", 1.5)


def test_files_are_bounded_scrubbed_and_no_link_is_followed(tmp_path):
    (tmp_path / "history.json").write_text("private")
    (tmp_path / "model.log").write_text("first\n" + "uses opensesame\n" * 100_000 + "last\n")
    for second in range(5):
        (folder := tmp_path / f"evidence/20260101T00000{second}Z").mkdir(parents=True)
        (folder / "reason.json").write_text("{}")
        (folder / "link").symlink_to(tmp_path / "history.json")
    found = doctor_collect.files(FIRST, tmp_path, scrub.Scrubber(["opensesame"]))
    assert list(found) == ["model.log", *(f"evidence/20260101T00000{n}Z/reason.json" for n in (2, 3, 4))]
    lines = found["model.log"].splitlines()
    assert (lines[0], lines[-1]) == ("first", "last")
    assert len(set(lines)) == 4
    assert len(lines) < 20_000


def test_a_bundle_overwrites_nothing_and_unpacks_into_one_folder(tmp_path):
    (tmp_path / "b.tar.gz").write_text("mine")
    path = bundle.write(str(tmp_path / "b.tar.gz"), {"../../x": "text"})
    assert (path.name, (tmp_path / "b.tar.gz").read_text()) == ("b-2.tar.gz", "mine")
    with tarfile.open(path) as archive:
        assert archive.getnames() == ["gb10-doctor/_./_./x"]
    assert bundle.write(str(tmp_path), {}).name.startswith("gb10-doctor-")
    with pytest.raises(Refusal, match="spark_doctor_bundle"):
        bundle.write(str(path / "below-a-file"), {})

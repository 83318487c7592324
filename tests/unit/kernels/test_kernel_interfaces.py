import json

import pytest
import yaml
from ansible_collections.gb10.cluster.plugins.modules import cuda_kernel_info
from click.testing import CliRunner
from kernel_samples import sample, venv

from gb10.commands.without_a_cluster.kernels import command


def test_documented_options_equal_the_spec():
    options = yaml.safe_load(cuda_kernel_info.DOCUMENTATION)["options"]
    assert all(option.pop("description") for option in options.values())
    assert options == cuda_kernel_info.OPTIONS


def test_documented_results_equal_the_real_ones(tmp_path):
    given = {name: option.get("default") for name, option in cuda_kernel_info.OPTIONS.items()}
    result = cuda_kernel_info.work(given | {"paths": [str(venv(tmp_path, {"a.so": sample("locked")}))]}, True)
    documented = yaml.safe_load(cuda_kernel_info.RETURN)
    assert result.keys() == documented.keys()
    for key in ("problems", "libraries"):
        assert result[key][0].keys() == documented[key]["contains"].keys()


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        ([], 1, "Affected: FP4, FP8, MoE"),
        (["--capability", "12.0"], 0, "Fits aarch64, capability 12.0"),
        (["--machine", "x86_64"], 1, "Built for aarch64"),
        (["--machine", "vax"], 2, "aarch64, x86_64"),
        (["--capability", "sm_121"], 2, "major.minor"),
        (["--driver-cuda", "580.95"], 2, "major.minor"),
        (["no-such-file"], 2, "not a file or folder"),
    ],
)
def test_exit_status(tmp_path, arguments, status, text):
    result = CliRunner().invoke(command, [str(venv(tmp_path, {"a.so": sample("locked")})), *arguments])
    assert result.exit_code == status
    assert text in result.output


def test_json(tmp_path):
    report = json.loads(CliRunner().invoke(command, [str(venv(tmp_path, {"a.so": b""})), "--json"]).output)
    assert report["ok"] is False
    assert "unreadable" in report["problems"][0]["message"]


def test_a_folder_without_libraries_gets_no_verdict(tmp_path):
    result = CliRunner().invoke(command, [str(tmp_path)])
    assert result.exit_code == 2
    assert "no shared library" in result.output

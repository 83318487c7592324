"""Rehearse good and bad deployments in the Python of a real vLLM, which is the one argument."""

import inspect
import subprocess
import sys
import tempfile
from pathlib import Path

from ansible_collections.gb10.cluster.plugins.module_utils._node import rehearsal, rehearsal_script

from lab.engines.fake.model import write_model


def objections(folder, *options, **env):
    """The steps that were not simply accepted, with their verdicts."""
    command = [sys.argv[1], "-Pc", inspect.getsource(rehearsal_script), "serve", folder, *options]
    env |= {"HOME": str(folder), "HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    found = [result for result in rehearsal.results(done.stdout, done.stderr) if result["verdict"] != "accepted"]
    print(*options, found or "accepted", flush=True)
    return {result["step"]: result["verdict"] for result in found}


def main(folder):
    write_model(folder)
    tools = "--enable-auto-tool-choice"
    assert objections(folder, tools, "--tool-call-parser=hermes") == {}
    assert objections(folder, "--no-such-option", VLLM_USE_V1="1") == {"arguments": "refused", "variables": "unknown"}
    both = {"model": "refused", "tool parser": "refused"}
    assert objections(folder, "--max-model-len=1M", tools, "--tool-call-parser=hermez") == both
    assert objections(folder, '--hf-overrides={"architectures": ["NovelForCausalLM"]}') == {"model": "refused"}
    (folder / "tokenizer.json").write_text("{")
    assert objections(folder) == {"tokenizer": "refused"}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

"""Change a release after installation, before its receipt is written: the owner's patches, then the FP8 fallback."""

from collections.abc import Mapping
from pathlib import Path

from ..schema.json_values import Json
from ..transfer import artifact
from . import fp8_fallback, patches
from .release_folders import staged
from .site_edit import SiteEdit


def with_probe_result(release_id: str, amend: Json) -> Json:
    """Return the request for `apply`, adding whether the GPU probe failed. For an image, the plan adds that."""
    return {**amend, "probe_failed": release_id in fp8_fallback.failed_probes()}


def outdated(receipt: Json) -> bool:
    """Tell whether a release needs the FP8 fallback because its GPU probe failed after it was built."""
    amended = receipt.get("amended") or {}
    undecided = amended.get("setting", "auto") == "auto" and not amended.get("fp8_fallback")
    return undecided and receipt["id"] in fp8_fallback.failed_probes()


def _reason(edit: SiteEdit, amend: Json, kernels: Json) -> str | None:
    if amend["fp8_fallback"] != "auto":
        return "setting" if amend["fp8_fallback"] == "yes" else None
    if kernels["problems"] and all(problem.get("avoidable") for problem in kernels["problems"]):
        return "kernels"
    return fp8_fallback.recorded_reason(edit) or ("probe" if amend.get("probe_failed") else None)


def apply(site_packages: Path, amend: Json, kernels: Json) -> Json:
    """Apply the patches and the fallback, or nothing if a step fails. Return the receipt's `amended` entry."""
    edit = SiteEdit(site_packages)
    applied = [patches.apply(edit, diff) for diff in amend["diffs"]]
    reason = _reason(edit, amend, kernels)
    fallback = fp8_fallback.switch_on(edit, reason) if reason else None
    edit.commit()
    return {"patches": applied, "setting": amend["fp8_fallback"], "fp8_fallback": fallback}


def describe(patch: Json) -> str:
    left = f" Left out, since no wheel has them: {', '.join(patch['left_out'])}." if patch["left_out"] else ""
    return f"The patch {patch['name']} changes {', '.join(patch['files'])}.{left}"


def environment(release_id: str, env: Mapping[str, str]) -> dict[str, str]:
    """Return `env` with what the release's FP8 fallback needs. A change of its receipt restarts the units."""
    fallback = ((artifact.receipt(staged(release_id)) or {}).get("amended") or {}).get("fp8_fallback")
    if not fallback:
        return dict(env)
    before = env.get(fp8_fallback.VARIABLE, fallback.get("inherited", ""))
    names = [name.strip() for name in before.split(",")] + fallback["disabled"]
    return {**env, fp8_fallback.VARIABLE: ",".join(dict.fromkeys(filter(None, names)))}

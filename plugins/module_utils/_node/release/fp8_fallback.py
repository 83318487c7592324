"""Stop vLLM from using CUTLASS's FP8 kernels, by the method that the release's source supports."""

import ast
import re

from ..base.errors import NodeError
from ..base.store import read_json, render, write_json
from ..kernels.fallback import NOTE
from ..schema import paths
from ..schema.json_values import Json
from .site_edit import SiteEdit

VARIABLE = "VLLM_DISABLED_KERNELS"
PLAIN, BLOCK = "CutlassFP8ScaledMMLinearKernel", "CutlassFp8BlockScaledMMKernel"
SWITCHES = "vllm/model_executor/layers/quantization/utils/w8a8_utils.py"
_FUNCTIONS = ("cutlass_fp8_supported", "cutlass_block_fp8_supported")
_CONSTANTS = ("CUTLASS_FP8_SUPPORTED", "CUTLASS_BLOCK_FP8_SUPPORTED")


def _unsupported_error(why: str) -> NodeError:
    return NodeError(
        f"The CUTLASS FP8 fallback fits this vLLM in neither of its forms: {why}. Choose another release, or set "
        'spark_fp8_fallback to "no" and turn those kernels off with a patch of your own.'
    )


def _kernel_classes(edit: SiteEdit) -> set[str]:
    """Return the CUTLASS FP8 kernel classes that the release defines, counting the patches applied so far."""
    names = {str(path.relative_to(edit.site)) for path in edit.site.glob("vllm/model_executor/**/*cutlass*.py")}
    names |= {name for name in edit.contents if name.startswith("vllm/model_executor/")}
    source = b"\n".join(edit.read(name) or b"" for name in names).decode(errors="replace")
    return set(re.findall(rf"^class ({PLAIN}|{BLOCK})\b", source, re.MULTILINE))


def _with_fp8_disabled(source: bytes) -> bytes:
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError) as error:
        raise _unsupported_error(f"{SWITCHES} is not valid Python ({error})") from None
    lines, missing = source.splitlines(keepends=True), set(_FUNCTIONS)
    for node in reversed(statements):
        if isinstance(node, ast.FunctionDef) and node.name in _FUNCTIONS:
            first, text = node.body[0], b"return False"
            missing.discard(node.name)
        elif isinstance(node, ast.Assign) and (name := ast.unparse(node.targets[0])) in _CONSTANTS:
            first, text = node, f"{name} = False".encode()
        else:
            continue
        start = lines[first.lineno - 1][: first.col_offset]
        lines[first.lineno - 1 : node.end_lineno] = [start + text + b"  # gb10.cluster: CUTLASS FP8 fallback\n"]
    if missing:
        raise _unsupported_error(
            f"{VARIABLE} cannot name {BLOCK}, and {SWITCHES} has no {' or '.join(sorted(missing))}"
        )
    return b"".join(lines)


def switch_on(edit: SiteEdit, reason: str) -> Json:
    """Turn CUTLASS FP8 off with VLLM_DISABLED_KERNELS. If that cannot name both kernels, also edit two functions."""
    classes = _kernel_classes(edit)
    if classes and VARIABLE.encode() not in (edit.read("vllm/envs.py") or b""):
        raise _unsupported_error(f"it has {' and '.join(sorted(classes))}, and does not read {VARIABLE}")
    edited = [] if classes == {PLAIN, BLOCK} else [SWITCHES]
    if edited:
        edit.write(SWITCHES, _with_fp8_disabled(edit.read(SWITCHES) or b""))
    done = {"reason": reason, "disabled": [PLAIN, *classes & {BLOCK}], "edited": edited}
    edit.write(NOTE, render(done).encode())
    return done


def recorded_reason(edit: SiteEdit) -> str | None:
    """Return the recorded reason if the fallback is already on, or else None."""
    return (read_json(edit.site / NOTE) or {}).get("reason")


def failed_probes() -> list[str]:
    """Return the releases whose CUTLASS FP8 matrix multiplication failed the GPU probe on any node."""
    return list((read_json(paths.FP8_PROBE) or {}).get("releases", []))


def note_failed_probes(release_ids: list[str], check_mode: bool = False) -> bool:
    known = failed_probes()
    changed = not set(release_ids) <= set(known)
    if changed and not check_mode:
        paths.FP8_PROBE.parent.mkdir(parents=True, exist_ok=True)
        write_json(paths.FP8_PROBE, {"releases": sorted({*known, *release_ids})})
    return changed

"""Try the request that `gb10 endpoint` prints."""

from __future__ import annotations

import json
from typing import Any

from lab.owner import Owner

_SPEECH = """\
cd "$(mktemp -d)" && trap 'rm -r "$PWD"' EXIT
python3 -c 'import wave
with wave.open("speech.wav", "wb") as sound:
    sound.setparams((1, 2, 16000, 0, "NONE", ""))
    sound.writeframes(bytes(32000))'
"""


def paste_sample_request(owner: Owner) -> dict[str, Any]:
    """Run the printed lines in a shell on the LAN, beside a sound file, and return the answer."""
    lines = owner.gb10("endpoint").output.partition("\n\n")[2]
    answer: dict[str, Any] = json.loads(owner.lab.exec("lan", "sh", stdin=_SPEECH + lines).stdout)
    return answer

"""Loading a model's tokenizer."""

import json
from argparse import Namespace
from pathlib import Path


def cached_tokenizer_from_config(config: Namespace) -> object:
    """Return the content of tokenizer.json."""
    file = Path(config.tokenizer, "tokenizer.json")
    if not file.is_file():
        raise OSError(f"Can't load tokenizer for '{config.tokenizer}'.")
    return json.loads(file.read_text())

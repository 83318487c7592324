"""Guess from its name whether an option or a variable holds a credential."""

import re

_SECRET = re.compile(r"PASSW|SECRET|CREDENTIAL|AUTHORIZATION|(TOKEN|APIKEY|KEY$|(^|_)(KEY|PASS|HEADERS))($|_)", re.I)
# A last word that says where a secret is kept, or makes the name that of a quantity or a switch
_NOT_SECRET = re.compile(
    r"_(PATH|FILE|DIR|IDS?|SECONDS|LIMIT|THRESHOLD|BUDGETS?|SIZES?|NUM|COUNT|PROB|ADAPTIVE)$"
    r"|^(ALLOWED_HEADERS|PASS_CONFIG|(NO_)?(ALLOW_CREDENTIALS|ENABLE_REQUEST_ID_HEADERS))$",
    re.I,
)
_TOKENIZER_TOKEN = re.compile(r"(^|_)(BOS|EOS|PAD|UNK|SEP|CLS|MASK|START|END|PER|FROM)_TOKEN$", re.I)


def is_secret(name: str) -> bool:
    """Tell whether a name suggests a credential. For a dotted option, only the last part counts."""
    name = name.rpartition(".")[2].lstrip("-").replace("-", "_")
    return bool(_SECRET.search(name)) and not (_NOT_SECRET.search(name) or _TOKENIZER_TOKEN.search(name))

"""Parse shell text that starts one program. Nothing is run; syntax that needs a shell is named and refused."""

import re
from collections.abc import Iterator, Mapping
from typing import NoReturn

from ..bounded_yaml import MAX_BYTES

_COMMENT = r"#[^\n]*"
# More forgiving than bash, which would drop the options after a blank or a comment that follows the backslash.
_CONTINUATION = re.compile(rf"\\(?:[ \t]+{_COMMENT}|[ \t]*)(?:\n|\Z)(?:[ \t]*(?:{_COMMENT})?\n)*")
_GAP = re.compile(rf"[ \t\xa0]+|{_CONTINUATION.pattern}|\\[ \t]|{_COMMENT}")
_SEPARATOR = re.compile(r"\n|;|&&")
_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?:\}|(:?-)))", re.ASCII)
_MAX_NESTING = 16
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=", re.ASCII)
_OPERATOR = re.compile(r"\|\||&>|[|&<>()]")
_OPERATORS = {"||": "several commands", "|": "a pipe", "&": "a background job", "(": "a subshell", ")": "a subshell"}
_PREFIXES = ("export", "env", "exec")


def _refuse(what: str) -> NoReturn:
    raise ValueError(
        f"uses shell syntax that is not supported: {what}. A recipe is never handed to a shell, so make a copy that "
        "has one plain `vllm serve` command"
    )


class _Scanner:
    def __init__(self, text: str, variables: Mapping[str, str]) -> None:
        self.text, self.at, self.variables = text, 0, dict(variables)
        self.expanded = 0
        self._unused: list[bool] = []  # for each default that is being read, whether its variable has a value

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def peek(self, count: int = 1) -> str:
        return self.text[self.at : self.at + count]

    def character(self) -> str:
        """Return the next character, or the value of the variable that starts with it."""
        if match := self.take(_VARIABLE):
            name, operator = match[1] or match[2], match[3]
            value = self.variables.get(name, "")
            if operator:
                has_value = bool(value) if operator == ":-" else name in self.variables
                default = self.default(has_value)
                value = value if has_value else default
            elif name not in self.variables and not any(self._unused):
                _refuse(f"the variable ${name}, which the recipe does not set")
            self.expanded += len(value)
            if self.expanded > MAX_BYTES:
                _refuse("variables that expand to more than 1 MiB")
            return value
        if self.peek() == "`" or self.peek(2) == "$(":
            _refuse(f"a command substitution ({'`...`' if self.peek() == '`' else '$(...)'})")
        if re.fullmatch(r"\$[\d{\[@*#?!$-]", self.peek(2)):
            _refuse(f"an expansion ({self.peek(2)}...)")
        self.at += 1
        return self.text[self.at - 1]

    def default(self, is_unused: bool) -> str:
        """Read the rest of ${NAME:-default}. The default may hold variables with defaults of their own."""
        self._unused.append(is_unused)
        if len(self._unused) > _MAX_NESTING:
            _refuse(f"defaults that are nested more than {_MAX_NESTING} deep")
        parts = []
        while self.peek() != "}":
            if self.peek() in ("", "'", "\\", "{"):
                _refuse("a ${NAME:-default} that is not closed, or has a single quote, a backslash or a brace in it")
            parts.append(self.double_quoted() if self.peek() == '"' else self.character())
        self.at += 1
        self._unused.pop()
        return "".join(parts)

    def single_quoted(self) -> str:
        start, end = self.at + 1, self.text.find("'", self.at + 1)
        if end < 0:
            _refuse("a quote (') that is not closed")
        self.at = end + 1
        return self.text[start:end]

    def double_quoted(self) -> str:
        self.at += 1
        parts = []
        while self.peek() != '"':
            if not self.peek():
                _refuse('a quote (") that is not closed')
            if re.fullmatch(r'\\[$`"\\\n]', self.peek(2)):
                parts.append(self.peek(2)[1].strip("\n"))
                self.at += 2
            else:
                parts.append(self.character())
        self.at += 1
        return "".join(parts)

    def word(self, split: bool) -> list[str]:
        """Read one word, or several if an unquoted variable in it is split."""
        if self.peek() == "~":
            _refuse("a home folder (~)")
        words: list[str | None] = [None]
        while self.peek() not in ("", *" \t\xa0\n;") and self.peek(2) != "&&":
            if operator := self.take(_OPERATOR):
                _refuse(f"{_OPERATORS.get(operator[0], 'a redirect')} ({operator[0]})")
            if self.peek(2) in ("$'", '$"'):
                _refuse(f"a quote of the form {self.peek(2)}")
            if self.take(_CONTINUATION):
                continue
            if self.peek() == "\\":
                part = self.peek(2)[1]
                self.at += 2
            elif self.peek() in "'\"":
                part = self.single_quoted() if self.peek() == "'" else self.double_quoted()
            else:
                value = self.character()
                first, *others = re.split(r"[ \t\n]+", value) if split else [value]
                words[-1:] = [(words[-1] or "") + first if first else words[-1], *(each or None for each in others)]
                continue
            words[-1] = (words[-1] or "") + part
        return [word for word in words if word is not None]

    def statements(self) -> Iterator[tuple[dict[str, str], list[str]]]:
        """Yield the assignments and the words of each statement."""
        while self.peek():
            assigned: dict[str, str] = {}
            words: list[str] = []
            while self.peek() and not self.take(_SEPARATOR):
                if self.take(_GAP):
                    continue
                if not words and (match := self.take(_ASSIGNMENT)):
                    assigned[match[1]] = "".join(self.word(split=False))
                elif (found := self.word(split=True)) and (words or found[0] not in _PREFIXES):
                    words += found
            self.variables |= assigned
            yield assigned, words


def parse(text: str, variables: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Return the variables that the text sets, and the words of its one command."""
    if "\0" in text:
        _refuse("a NUL character")
    env: dict[str, str] = {}
    command: list[str] = []
    for assigned, words in _Scanner(text.replace("\r\n", "\n"), variables).statements():
        if command and words and words[0].startswith("-"):
            _refuse(f"several commands (is a backslash missing before {words[0].partition('=')[0]}?)")
        if command and (words or assigned):
            _refuse(f"several commands ({command[0]}, then {(words or list(assigned))[0]})")
        env |= assigned
        if words and not re.fullmatch(r"set( -[euxo]+| pipefail)+", " ".join(words)):
            command = words
    return env, command


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Expand the variables in a value, keeping its quotes as literal text."""
    scanner = _Scanner(text, variables)
    parts = []
    while scanner.peek():
        parts.append(scanner.character())
    return "".join(parts)

import re
import shlex

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.recipe import command, shell
from hypothesis import given
from hypothesis import strategies as st


@given(st.lists(st.text().filter(lambda word: "\0" not in word and "\r" not in word)))
def test_quoted_words_come_back_as_they_were(words):
    assert shell.parse(shlex.join(["vllm", *words]), {}) == ({}, ["vllm", *words])


@given(st.text(alphabet="ab= \t\n\\'\"${}()#;&|~`:-"))
def test_any_text_is_read_or_refused(text):
    try:
        env, words = shell.parse(text, {"a": "x y"})
    except ValueError as error:
        assert "not supported" in str(error)
    else:
        assert all(isinstance(word, str) for word in [*words, *env.values()])


@pytest.mark.parametrize(
    "gap", [" \\\n  ", " \\  \n", " \\\r\n", "\\\n ", " \\\n\n", " \\\n  # --off \\\n", " \\ # why\n", " \\ ", "\xa0"]
)
def test_continuations_as_people_type_them(gap):
    assert shell.parse(f"#!/bin/bash\nvllm serve{gap}m # it's done\n", {})[1] == ["vllm", "serve", "m"]


def test_variables_are_those_that_the_recipe_sets():
    text = """set -euo pipefail\nexport A=1 B="x y" && C=$A$D exec vllm $B "$B" '$B' ${N:-5} "a\\"\\$\\n" a#b"""
    words = ["vllm", "x", "y", "x y", "$B", "5", 'a"$\\n', "a#b"]
    assert shell.parse(text, {"D": "2"}) == ({"A": "1", "B": "x y", "C": "12"}, words)


@pytest.mark.parametrize(
    ("tail", "named"),
    [
        ("| tee log", "a pipe"),
        ("> log", "a redirect"),
        ("2>&1", "a redirect"),
        ("&", "a background job"),
        ("|| true", "several commands"),
        ("; id", "several commands"),
        ("&& id", "several commands"),
        ("\n--seed 1", "backslash missing before --seed"),
        ("$(id)", "command substitution"),
        ('"`id`"', "command substitution"),
        ("$HOME", "$HOME"),
        ('"$@"', "an expansion"),
        ("~/x", "home folder"),
        ("'open", "not closed"),
    ],
)
def test_what_needs_a_shell_is_refused_by_name(tail, named):
    with pytest.raises(ValueError, match=re.escape(named)):
        shell.parse(f"vllm serve m {tail}", {})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("--max_model_len -1 -tp=2", {"max-model-len": "-1", "tensor-parallel-size": "2"}),
        ("--seed 1 --seed 2", {"seed": "2"}),
        ("--enable-prefix-caching --no-enable-prefix-caching", {"enable-prefix-caching": False}),
        ("--middleware a --middleware b", {"middleware": ["a", "b"]}),
        ("--served-model-name a b -O3", {"served-model-name": ["a", "b"], "optimization-level": 3}),
        ("-cc.custom_ops+ a -cc.custom_ops+ b", {"compilation-config.custom_ops+": ["a", "b"]}),
        ("--forked 1.5 --novel --api-k x", {"forked": "1.5", "novel": True, "api-key": "x"}),
    ],
)
def test_options_get_their_long_names(text, expected):
    model, options = command.parse(f"vllm serve m {text}".split())
    assert (model, {name: option.value for name, option in options.items()}) == ("m", expected)


@pytest.mark.parametrize(
    "text",
    [
        "python3 -m vllm.entrypoints.openai.api_server --model m",
        "/opt/venv/bin/vllm serve --model=m",
        "vllm serve --seed 1 --enforce-eager m",
    ],
)
def test_the_model_is_found(text):
    model, options = command.parse(text.split())
    assert model == "m" and "model" not in options


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("python -m sglang.launch_server --model m", "sglang"),
        ("vllm serve m --seed --enforce-eager", "--seed no value"),
        ("vllm serve m --enforce-eager yes", "'yes'"),
    ],
)
def test_a_command_that_vllm_would_not_take_is_refused(text, named):
    with pytest.raises(ValueError, match=named):
        command.parse(text.split())

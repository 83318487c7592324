"""Refuse a play whose strategy lets one node run ahead of the others."""

from ansible.plugins.loader import strategy_loader

from ..config.findings import Refusal


def require_linear(name: str) -> None:
    """Refuse a strategy unless it is `linear` or built on it, as `debug` and Mitogen's `mitogen_linear` are."""
    # The loader gives a plugin's module another package for each way of naming it, so issubclass cannot tell.
    classes = strategy_loader.get(name, class_only=True).__mro__
    if not any(each.__module__.endswith(".plugins.strategy.linear") for each in classes):
        raise Refusal(
            f"This play has the strategy {name}, and the roles of gb10.cluster need every node to finish a task "
            "before any begins the next. Nothing was changed. Give the play `strategy: linear`, which overrides "
            "ansible.cfg and ANSIBLE_STRATEGY."
        )

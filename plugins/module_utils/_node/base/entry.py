"""Run a function of this package as an Ansible module."""

from collections.abc import Callable

from ansible.module_utils.basic import AnsibleModule

from ..schema.json_values import Json
from .errors import NodeError, describe


def run_module(work: Callable[[Json, bool], Json], **arguments: Json) -> None:
    """Call `work(arguments, check_mode)`, and end the module with its result or with its error in plain words."""
    module = AnsibleModule(arguments, supports_check_mode=True)
    try:
        result = work(module.params, module.check_mode)
    except (NodeError, OSError) as error:
        failure = describe(error)
    else:
        module.exit_json(**{"changed": False, **result})
    module.fail_json(msg=failure)

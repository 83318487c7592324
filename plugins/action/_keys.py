"""Private: give a node the cluster's keys, and say which of them change. Their values stay out of the result."""

import json

from ..plugin_utils._controller.config import variables
from ..plugin_utils._controller.plan import keys
from ..plugin_utils._controller.play import news, saved_settings
from ..plugin_utils._controller.play.node_calls import NodeAction, Result


class ActionModule(NodeAction):
    def run(self, tmp: None = None, task_vars: Result | None = None) -> Result:
        super().run(tmp, task_vars)
        known, given = task_vars or {}, variables.plain(self._task.args)
        node = str(known["inventory_hostname"])
        settings = saved_settings.load(given["settings"])
        chosen = keys.choose(settings, given["held"], given["departed"])
        decided = settings.memory.with_values(keys.decided(settings, chosen, given["held"]))
        result = self.call("keys.write", {"keys": json.dumps(chosen.for_nodes()), "decisions": decided}, known)
        if node == known["ansible_play_batch"][0] and not result.get("failed") and (lines := chosen.news()):
            news.tell("note", "\n".join(lines))
        return self.on_host(result, node) | {"changing": chosen.changing()}

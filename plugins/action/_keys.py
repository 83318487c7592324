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
        chosen = keys.choose(saved_settings.load(given["settings"]), given["held"], given["departed"])
        result = self.call("keys.write", {"keys": json.dumps(chosen.for_nodes())}, known)
        if node == known["ansible_play_batch"][0] and not result.get("failed") and (lines := chosen.news()):
            news.tell("note", "\n".join(lines))
        return self.on_host(result, node) | {"changing": chosen.changing()}

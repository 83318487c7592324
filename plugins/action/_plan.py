"""Private: make the plan from the nodes' facts, show it, and stop the run if anything forbids it."""

from typing import Any
from urllib.parse import urlsplit

from ..plugin_utils._controller.config import lock_files, tls
from ..plugin_utils._controller.config.remembered import recall
from ..plugin_utils._controller.plan import mending, plan, selection
from ..plugin_utils._controller.play import from_ansible, node_zipapp
from ..plugin_utils._controller.play.action import ControllerAction
from ..plugin_utils._controller.reports import plan_text, server_name


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        settings, concerns, parts = self.settings, self.given["concerns"], self.given["parts"]
        facts = from_ansible.facts(self.given["observed"], self.given["cables"], settings.names)
        from_ansible.require_read(settings, facts)
        certificate = tls.certificate(settings)
        program = node_zipapp.of_this_run().sha256
        made = plan.make(settings, facts, lock_files.read_locks(settings), concerns, program)
        unsafe = selection.findings(parts, made, facts) if parts else ()
        self.judge(
            map(settings.waived, [*made.findings, *mending.findings(settings, facts, made), *unsafe]),
            "Nothing was changed",
        )
        overview, waits = plan_text.overview(made, "model" in concerns), plan_text.waiting(made, settings)
        self.say("\n".join([*recall.described(settings), *overview, *plan_text.changes(made), *waits]))
        url = self._url_for_clients(made.url, certificate) if "gateway" in concerns else made.url
        recalled = mending.recalled(settings, facts)
        due = selection.work(parts or (), settings, made, facts, recalled)
        return made.as_json() | {
            "url": url,
            "waits": waits,
            "recalled": recalled,
            "work": [name for name, is_due in due.items() if is_due],
            "has_news": settings.memory.has_news,
        }

    def _url_for_clients(self, by_address: str, certificate: str | None) -> str:
        """Return the URL that clients accept, and say what they need for it."""
        url = server_name.url(self.settings, by_address, certificate)
        name = urlsplit(url).hostname or ""
        unfit = list(server_name.unfit(self.settings, name, certificate))
        self.judge(map(self.settings.waived, [*server_name.ended(certificate), *unfit]), "Nothing was changed")
        if url != by_address and not unfit:
            self.say(f"The certificate's name {name} has to lead clients to {urlsplit(by_address).hostname}.")
        return url

"""Telling a flash of the ConnectX-7 from what dpkg and systemd say."""

import subprocess
import time

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.host import connectx_flash

FILES = """/opt/vendor/example.service
/usr/lib/systemd/system
/usr/lib/systemd/system/burn.service
/usr/lib/systemd/system/burn.service.d
/usr/lib/systemd/system/burn@.service
"""


@pytest.fixture
def node(monkeypatch):
    def set_up(active, sub, job="", dpkg_status=0):
        def show(command):
            assert command[3:] == ["burn.service", "burn@*.service"]
            idle = "Id=burn.service\nActiveState=inactive\nSubState=dead\nJob=\n"
            return f"{idle}\nId=burn@1.service\nActiveState={active}\nSubState={sub}\nJob={job}\n"

        listed = subprocess.CompletedProcess([], dpkg_status, "" if dpkg_status else FILES, "")
        monkeypatch.setattr(connectx_flash, "attempt", lambda _: listed)
        monkeypatch.setattr(connectx_flash, "run", show)

    return set_up


@pytest.mark.parametrize(
    "state", [("activating", "start"), ("active", "running"), ("deactivating", "stop"), ("inactive", "dead", "41")]
)
def test_a_service_that_works_or_is_about_to_is_waited_for(node, state):
    node(*state)
    assert connectx_flash.wait(time.time(), seconds=-1)["finished"] is False
    with pytest.raises(NodeError, match=r"burn@1\.service.*Leave it on"):
        connectx_flash.require_none()
    with pytest.raises(NodeError, match="Do not reboot or power off"):
        connectx_flash.wait(time.time() - connectx_flash.LONGEST - 1, seconds=-1)


@pytest.mark.parametrize("state", [("inactive", "dead"), ("failed", "failed"), ("active", "exited"), ("", "", "", 1)])
def test_one_that_has_ended_or_is_not_installed_is_not(node, state):
    node(*state)
    assert connectx_flash.wait(0, seconds=-1) == {"finished": True}


def test_a_dpkg_that_cannot_answer_does_not_count_as_no_flash(node):
    node("inactive", "dead", dpkg_status=2)
    with pytest.raises(NodeError, match="dpkg cannot say"):
        connectx_flash.running()

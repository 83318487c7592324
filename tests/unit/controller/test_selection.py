"""Tags, and the other options that would run only a part of a playbook."""

import copy
import itertools
import subprocess
import sys
from pathlib import Path

import locking
import pytest
import yaml
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import selection
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play import command_line
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play.command_line import PARTS, CommandLine
from clusters import apply_fabric, facts_of, inventory, make

ROOT = Path(__file__).parents[3]
PLAYBOOKS = sorted(path.stem for path in ROOT.glob("playbooks/[a-z]*.yml"))


def test_site_offers_each_tag_and_has_a_place_for_all_work():
    play = yaml.safe_load((ROOT / "playbooks/site.yml").read_text())[-1]
    assert {*play["tasks"][0]["tags"]} == {"never", *(tag for tags in PARTS.values() for tag in tags)}
    made = make(cluster := inventory())
    assert {entry["work"] for entry in play["vars"]["_gb10_order"]} == {
        *selection.work(PARTS, cluster, made, facts_of(cluster), {})
    }


def due(parts, **variables):
    made = make(cluster := inventory(**variables))
    return {name for name, has_work in selection.work(parts, cluster, made, facts_of(cluster), {}).items() if has_work}


def test_the_tags_and_stage_only_leave_the_other_work_out():
    in_any_run = {"lock", "prepare", "sharing", "first_staging"}
    assert due(["gateway"]) - in_any_run == {"keys", "gateway"}
    assert due(PARTS, spark_stage_only=True) - in_any_run == {"fabric", "ping", "nccl", "release", "model", "rollout"}


def relative(path):
    return str(path.relative_to(ROOT))


@pytest.mark.parametrize("entry", locking.ENTRIES, ids=relative)
def test_whatever_takes_the_lock_always_gives_it_back(entry):
    assert locking.unguarded(entry) == []


def unlocking(tasks, path):
    return [task for task in locking.blocks(tasks) if locking.gives_back(task, path)]


@pytest.mark.parametrize("path", [path for path in locking.FILES if unlocking(locking.TASKS[path], path)], ids=relative)
def test_an_unlock_that_is_moved_out_of_always_is_noticed(path):
    mutated = copy.deepcopy(locking.TASKS[path])
    for task in unlocking(mutated, path):
        task["block"] += task.pop("always")
    assert any(locking.unguarded(entry, locking.TASKS | {path: mutated}) for entry in locking.ENTRIES)


@pytest.mark.parametrize(
    ("playbook", "options", "words"),
    [
        ("site", {"tags": ["gatway"]}, "no part with the tag gatway"),
        ("upgrade", {"skip_tags": ["modle"]}, "no part with the tag modle"),
        ("site", {"tags": ["gateway"], "skip_tags": ["always"]}, "no part with the tag always"),
        ("site", {"tags": ["untagged"]}, "no part with the tag untagged"),
        ("site", {"tags": ["never"]}, "no part with the tag never"),
        ("site", {"tags": ["model"], "skip_tags": ["model"]}, "takes away all"),
        ("site", {"start_at_task": "Start the ranks"}, "--start-at-task would skip"),
        ("rollback", {"step": True}, "--step would skip"),
        *((name, {"tags": ["model"]}, "only as a whole") for name in PLAYBOOKS if name not in ("site", "upgrade")),
    ],
)
def test_an_unsafe_command_line_is_refused_however_the_playbook_is_named(playbook, options, words):
    for name in (f"gb10.cluster.{playbook}", f"{ROOT}/{playbook}.yml", f"{ROOT}/playbooks/{playbook}.yml"):
        command_line.check(CommandLine([name], skip_tags=["notest"]))
        with pytest.raises(Refusal, match=words):
            command_line.check(CommandLine([name], **options))


def test_an_owners_playbook_keeps_its_own_tags(tmp_path):
    (tmp_path / "all.yml").write_text("- import_playbook: gb10.cluster.site\n  tags: [sparks]\n")
    command_line.check(CommandLine([str(tmp_path / "all.yml")], ["sparks"], start_at_task="Mine"))
    assert command_line.parts(["sparks"], [], ["sparks"]) == list(PARTS)
    assert command_line.parts(["printers"], [], ["sparks"]) == command_line.parts(["all"], ["sparks"], ["sparks"]) == []


@pytest.mark.parametrize("options", [["--start-at-task", "Start the ranks"], ["--skip-tags", "always"]])
def test_the_refusal_cannot_be_skipped(options):
    command = [Path(sys.executable).with_name("ansible-playbook"), "site.yml", "-i", "localhost,", *options]
    done = subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode and "so nothing was changed" in done.stderr
    assert "TASK" not in done.stdout


def lacking(tags, skip_tags=(), deployed=0, **variables):
    """The parts that are asked for, with `deployed` of a pair's nodes set up."""
    cluster = inventory(**variables)
    facts = facts_of(cluster)
    made = make(cluster, facts)
    if deployed:
        apply_fabric(facts, made)
        made = make(cluster, facts)
    for name in itertools.islice(facts, deployed):
        facts[name]["state"]["deployment"] = made.first.nodes[name].deployment
        made.nodes[name].jobs.clear()
    found = selection.findings(command_line.parts(tags, skip_tags), made, facts)
    return [finding.message.split("'")[1] if "'" in finding.message else finding.message for finding in found]


def test_a_part_runs_alone_only_where_what_it_needs_is_there():
    assert lacking(["all"]) == lacking(["model"]) == lacking(["all"], ["watchdog", "safeguards"]) == []
    assert lacking(["service"]) == ["fabric", "nccl", "release", "model"]
    assert lacking(["service"], deployed=2) == lacking(["watchdog"], deployed=2) == []
    assert lacking(["all"], ["watchdog"], deployed=1) == ["watchdog"]
    assert lacking(["all"], ["gateway", "firewall"], deployed=2) == ["gateway", "firewall"]
    assert lacking(["watchdog"]) == ["gateway"]
    assert lacking(["release"], ["nccl"]) == ["nccl"]
    assert lacking(["gateway"], spark_stage_only=True) == ["spark_stage_only leaves out all that the tags select."]

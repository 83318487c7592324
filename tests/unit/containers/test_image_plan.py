import json
from dataclasses import replace

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading, lock_files
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import offline_facts, plan
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import check_report

GIB = 2**30


def cluster(image="vllm/vllm-openai:latest", count=2, **variables):
    given = {"spark_runtime": "container", "spark_image": image, **variables}
    return loading.load({f"spark{n}": {"spark_node": n, **given} for n in range(1, count + 1)})


def make(found, facts=None):
    facts = facts or offline_facts.facts(found)
    model = {"id": "m", "commit": None, "config": json.dumps({"num_attention_heads": 32}), "files": {}}
    facts["spark1"]["sources"]["model"] = {**model, "weight_bytes": GIB}
    return plan.make(found, facts, lock_files.read_locks(found))


def job(made, node):
    return made.nodes[node].jobs.get("release")


def said(made, status="fail"):
    return " ".join(str(finding) for finding in made.findings if finding.status == status)


def staged(found, ray="2.61.0"):
    """The facts after a run."""
    facts, first = offline_facts.facts(found), job(make(found), "spark1")
    meta = {
        "name": found.models[0].image,
        "tag": "ours:1",
        "pin": {**first["origin"], "reference": "vllm/vllm-openai@sha256:1"},
        "programs": {"ray": ray and "/bin/ray"},
        "packages": {"vllm": "0.14.0", "ray": ray or ""},
        "amended": {"fp8_fallback": None},
    }
    for node in facts.values():
        node["state"]["artifacts"]["images"][first["id"]] = {"digest": "d", "intact": True, "size": GIB, "meta": meta}
        node["state"]["releases"][first["id"]] = {"image": meta, "loaded": True, "drifted": False}
    return facts


def amended(settings, **changes):
    return replace(settings, models=(replace(settings.models[0], **changes),))


def test_the_head_pulls_and_the_other_copies_with_no_nccl_build_or_toolkit():
    facts = offline_facts.facts(cluster())
    facts["spark2"]["host"]["nvcc"] = None
    made = make(cluster(), facts)
    assert said(made) == ""
    assert (job(made, "spark1")["origin"]["name"], job(made, "spark1")["image"]["from"]) == (
        cluster().models[0].image,
        None,
    )
    assert job(made, "spark2")["image"]["from"]["node"] == "spark1"
    assert "origin" not in job(made, "spark2")
    assert not [node for node in made.nodes.values() if "nccl" in node.jobs]


def test_units_keep_the_images_path_and_every_container_knows_the_files_that_are_named():
    made = make(cluster(spark_vllm_args={"chat-template": "/srv/t.jinja"}, spark_env={"NCCL_DEBUG": None}))
    unit = made.first.nodes["spark2"].deployment["units"]["ray-worker"]
    assert unit["argv"][:2] == ["ray", "start"]
    assert not {"PATH", "CUDA_HOME"} & set(unit["env"])
    assert "--chat-template=/srv/t.jinja" in unit["container"]["arguments"]
    assert unit["container"]["unset"] == ["NCCL_DEBUG"]


def test_the_identity_is_the_image_with_its_scripts_and_patches():
    plain = cluster()
    script, diff = {"name": "mod", "command": "true", "files": {}}, {"name": "a", "text": "b"}
    others = [cluster("other:1"), amended(plain, scripts=(script,)), amended(plain, diffs=(diff,))]
    assert len({make(each).first.release for each in (plain, *others)}) == 4
    assert (
        make(cluster(spark_vllm_version="0.20.0", spark_executor="native")).first.release == make(plain).first.release
    )


def test_a_replaced_archive_is_a_new_release_and_a_missing_one_is_refused():
    found = cluster("/srv/image.tar")
    facts = offline_facts.facts(found)
    before = make(found, facts).first.release
    facts["spark1"]["docker"]["archive"]["sha256"] = "other"
    assert make(found, facts).first.release != before
    facts["spark1"]["docker"]["archive"] = None
    assert "there is no such file" in said(make(found, facts))


def test_a_staged_image_needs_no_job_and_a_pruned_one_is_loaded_without_a_restart():
    facts = staged(cluster())
    made = make(cluster(), facts)
    assert (job(made, "spark1"), job(made, "spark2")) == (None, None)
    facts["spark2"]["state"]["releases"][made.first.release]["loaded"] = False
    again = job(make(cluster(), facts), "spark2")
    assert (again["install"], again["image"]["from"]) == (False, None)


def test_the_version_is_the_images_and_never_the_inventorys():
    assert make(cluster()).first.nodes["spark1"].deployment["version"] == "from vllm/vllm-openai:latest"
    assert make(cluster(), staged(cluster())).first.nodes["spark1"].deployment["version"] == "0.14.0"


def test_a_new_mod_keeps_the_content_that_the_tag_first_had():
    changed = amended(cluster(), scripts=({"name": "mod", "command": "true", "files": {}},))
    assert job(make(changed, staged(cluster())), "spark1")["pin"]["reference"] == "vllm/vllm-openai@sha256:1"


def test_a_failed_probe_on_any_node_has_the_head_make_the_release_again():
    facts = staged(cluster())
    release = make(cluster(), facts).first.release
    facts["spark2"]["docker"] = {"failed_probes": [release]}
    made = make(cluster(), facts)
    assert (made.first.release, job(made, "spark1")["amend"]["probe_failed"]) == (release, True)
    assert job(made, "spark2")["install"]
    assert job(made, "spark2")["image"]["id"] == f"{release}-fp8"


def test_a_release_with_the_fallback_stays_so_without_the_note_and_on_a_new_node():
    facts, release = staged(cluster()), make(cluster()).first.release
    state = facts["spark1"]["state"]
    plain = state["artifacts"]["images"][release]
    meta = plain["meta"] | {"tag": "ours:2", "amended": {"fp8_fallback": {"reason": "probe"}}}
    state["artifacts"]["images"][f"{release}-fp8"] = plain | {"digest": "e", "meta": meta}
    state["releases"][release]["image"] = meta
    facts["spark2"] = offline_facts.facts(cluster())["spark2"]
    made = make(cluster(), facts)
    copy = job(made, "spark2")["image"]
    assert (made.first.release, job(made, "spark1")) == (release, None)
    assert (copy["id"], copy["from"]["node"]) == (f"{release}-fp8", "spark1")


@pytest.mark.parametrize(("setting", "noted"), [("auto", "image-other"), ("no", None), ("yes", None)])
def test_a_note_changes_nothing_for_another_release_or_against_the_setting(setting, noted):
    found = cluster(spark_fp8_fallback=setting)
    facts = staged(found)
    facts["spark1"]["docker"] = {"failed_probes": [noted or make(found).first.release]}
    made = make(found, facts)
    assert (made.first.release, job(made, "spark1"), job(made, "spark2")) == (make(found).first.release, None, None)


@pytest.mark.parametrize(("executor", "count", "refused"), [("ray", 2, True), ("native", 2, False), ("ray", 1, False)])
def test_an_image_without_ray_is_refused_only_where_ray_would_run(executor, count, refused):
    found = cluster(count=count, spark_executor=executor)
    assert ("has no Ray" in said(make(found, staged(found, ray=None)))) == refused


def test_a_ray_without_tokens_gets_a_warning():
    assert "asks for no token" in said(make(cluster(), staged(cluster(), ray="2.49.0")), "warn")


def test_no_image_no_docker_and_no_room_are_refused():
    assert "no image is named" in said(make(cluster(None)))
    facts = staged(cluster())
    facts["spark1"]["docker"] = {"obstacle": "Docker is not installed."}
    facts["spark2"]["docker"] = {"disk": {"mount": "/data", "free": GIB // 2}}
    facts["spark2"]["state"]["releases"].clear()
    text = said(make(cluster(), facts))
    assert "Docker is not installed" in text
    assert "The disk at /data has 512.0 MiB free and needs 1.0 GiB" in text


@pytest.mark.parametrize("setting", ["auto", "no"])
def test_the_check_notes_an_image_in_which_only_cutlass_fails(setting):
    found = cluster(count=1, spark_fp8_fallback=setting)
    facts = staged(found)
    made = make(found, facts)
    facts["spark1"]["state"]["deployment"] = made.first.nodes["spark1"].deployment
    parts = {"bf16": {"error": 0.003}, "fp8": {"error": 0.003}, "cutlass_fp8": {"error": 0.9}}
    parts["device"] = {"name": "NVIDIA GB10", "capability": "12.1", "torch": "2"}
    parts["triton_compile"] = {"correct": True, "compiled": 1}
    probed = {"spark1": {"parts": {name: {"state": "done", **part} for name, part in parts.items()}}}
    report = check_report.make(found, check_report.Answers(facts, {}, {}, probed, {}), made)
    assert report["needs_fp8_fallback"] == ([made.first.release] if setting == "auto" else [])
    assert ("now rebuilds this release" in report["text"]) == (setting == "auto")

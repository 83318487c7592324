"""Recipes as their own tools read them: versions, shell defaults, executors, budgets and a registry's mods."""

import pytest
import yaml
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import recipe
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.recipe import mod_folders, shell
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play import from_ansible

from tests.unit.controller.clusters import facts_of, failures, make


@pytest.fixture
def written(tmp_path):
    def write(place="r.yaml", **fields):
        (path := tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(yaml.safe_dump({"model": "a/b", "command": "vllm serve a/b", **fields}))
        return path

    return write


def pair(path, **variables):
    hosts = {f"spark{n}": {"spark_node": n, "spark_recipe": str(path), **variables} for n in (1, 2)}
    return from_ansible.checked(hosts, [])


def executor(made):
    return "ray" if made.first.nodes["spark1"].deployment["ray_head"] else "native"


@pytest.mark.parametrize("version", ["3", "2.1", 12])
def test_a_later_version_is_read_as_format_2_with_a_note(written, version):
    read = recipe.read(written(recipe_version=version), {})
    assert (read.version, read.notes) == (2, [f"Its recipe_version {version} is read as format 2, as sparkrun does."])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("${B:-${A}}", "a"),
        ("${B:-${C:-$A/x}}/y", "a/x/y"),
        ("${A:-$UNSET}", "a"),
        ('${EMPTY:-"b c"}', "b c"),
        ("${EMPTY-b}", ""),
    ],
)
def test_a_default_may_hold_variables(text, value):
    assert shell.parse(f'X="{text}" run', {"A": "a", "EMPTY": ""})[0] == {"X": value}


@pytest.mark.parametrize("text", ["${B:-$UNSET}", "${A:-$(id)}", "${B:-x", "${B:-" * 99 + "}" * 99])
def test_a_default_cannot_need_a_shell(text):
    with pytest.raises(ValueError, match="shell syntax that is not supported"):
        shell.parse(f"run {text}", {"A": "a"})


@pytest.mark.parametrize(
    ("fields", "wanted"),
    [
        ({"recipe_version": "1"}, "ray"),
        ({"recipe_version": "1", "command": "vllm serve a/b --distributed-executor-backend mp"}, "native"),
        ({"runtime": "vllm"}, "native"),
        ({"runtime": "vllm-ray"}, "ray"),
        ({"command": "vllm serve a/b --distributed-executor-backend ray"}, "ray"),
    ],
)
def test_a_recipe_chooses_the_executor_unless_the_inventory_does(written, fields, wanted):
    assert executor(make(pair(written(**fields)))) == wanted
    assert [executor(make(pair(written(**fields), spark_executor=name))) for name in ("ray", "native")] == [
        "ray",
        "native",
    ]


def test_a_deployed_model_keeps_its_executor_until_its_owner_chooses(written):
    path = written(runtime="vllm-distributed")
    facts = facts_of(pair(path))
    for name, rank in make(pair(path, spark_executor="ray")).first.nodes.items():
        facts[name]["state"]["deployment"] = rank.deployment
    made = make(pair(path), facts)
    assert (executor(made), any("keeps its executor, ray" in str(each) for each in made.findings)) == ("ray", True)
    assert executor(make(pair(path, spark_executor="native"), facts)) == "native"
    assert executor(make(pair(written(runtime="vllm-distributed", command="vllm serve c/d")), facts)) == "native"


def test_a_budget_in_gibibytes_stands_alone_and_stock_vllm_is_said_to_refuse_it(written):
    path = written(command="vllm serve a/b --gpu-memory-utilization-gb 100")

    def budgets(made):
        return [word for word in made.first.nodes["spark1"].argv if "utilization" in word]

    made = make(pair(path))
    assert (budgets(made), failures(made), made.first.memory) == (["--gpu-memory-utilization-gb=100"], [], 0.8224)
    assert any("refuses --gpu-memory-utilization-gb" in str(each) for each in made.findings)
    assert budgets(make(pair(path, spark_vllm_args={"gpu-memory-utilization": 0.7}))) == [
        "--gpu-memory-utilization=0.7"
    ]
    with pytest.raises(Refusal, match="must be a number of GiB that a Spark has"):
        pair(written(command="vllm serve a/b --gpu-memory-utilization-gb 500"))


def test_a_mod_is_found_in_the_recipes_registry_then_at_its_top_and_then_in_a_checkout(written, tmp_path):
    registries = [{"name": name, "recipes": f"{name}-recipes", "mods": f"{name}-mods"} for name in ("other", "own")]
    written("top/.sparkrun/registry.yaml", registries=registries)
    path, places = written("top/own-recipes/a/b/r.yaml"), ["top/own-mods", "top/mods", "eugr/mods"]
    scripts = [written(f"{place}/tweak/run.sh") for place in (*places, "top/other-mods")]
    assert mod_folders.find("@other/tweak", path, []) == scripts.pop().parent
    for script in scripts:
        assert mod_folders.find("mods/tweak", path, [tmp_path / "eugr"]) == script.parent
        script.unlink()
    with pytest.raises(ValueError, match=r"eugr/spark-vllm-docker.*spark_recipe_mods"):
        mod_folders.find("mods/tweak", path, [])


def test_a_registry_cannot_name_mods_outside_itself(written):
    written("top/.sparkrun/registry.yaml", registries=[{"recipes": "r", "mods": "../elsewhere"}])
    written("elsewhere/tweak/run.sh")
    with pytest.raises(ValueError, match="out of"):
        mod_folders.find("tweak", written("top/r/a/b/r.yaml"), [])

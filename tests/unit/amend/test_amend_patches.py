import os
import shutil
import subprocess

import pytest
from amend_site import FILES, LINES, apply, git, history, install, tree, write
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.drift import package_drift
from ansible_collections.gb10.cluster.plugins.module_utils._node.release import patches

EDITED = LINES.replace("= 2\n", "= 'two'\n").replace("= 25\n", "= 'é'\n")
CHANGE = {"vllm/core.py": EDITED, "vllm/old.py": None, "vllm/models/new é.py": "new = 1", "vllm/models/__init__.py": ""}
NOT_INSTALLED = {"tests/test_new.py": "pass\n", "docs/new.png": b"\0\1\2", "README.md": "New\n"}
WANTED = {name: text.encode() for name, text in (FILES | CHANGE).items() if text is not None}


@pytest.fixture
def site(tmp_path):
    return install(tmp_path / "venv", FILES)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    first = {"vllm/core.py": LINES.replace("= 2\n", "= 'two'\n")}
    return history(tmp_path_factory.mktemp("source") / "vllm", first, CHANGE | NOT_INSTALLED)


def package(site):
    return {name: data for name, data in tree(site).items() if "dist-info" not in name}


def one_line(name, old="old = 1", new="old = 2"):
    return f"--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-{old}\n+{new}\n"


@pytest.mark.parametrize(
    "saved",
    [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda text: text.replace("\n \n", "\n\n").rstrip("\n")],
)
@pytest.mark.parametrize("how", ["diff HEAD~2", "diff --no-prefix HEAD~2", "format-patch --stdout HEAD~2"])
def test_what_git_makes_of_the_source_tree_applies(site, source, how, saved):
    done = apply(site, saved(git(source, *how.split())))["patches"][0]
    assert package(site) == WANTED
    assert (done["files"], done["left_out"]) == (sorted(CHANGE), sorted(NOT_INSTALLED))


def test_patch_does_the_work_where_there_is_no_git(site, source, monkeypatch):
    monkeypatch.setattr(patches.shutil, "which", lambda *_, **__: None)
    apply(site, git(source, "diff", "HEAD~2"))
    assert package(site) == WANTED


def test_patches_apply_in_order_and_all_or_none(site, source):
    first, second, before = git(source, "diff", "HEAD~2", "HEAD~1"), git(source, "diff", "HEAD~1"), tree(site)
    with pytest.raises(NodeError, match=r"2\.diff.*hunk 1 .* of vllm/core.py is already applied"):
        apply(site, first, first)
    assert tree(site) == before
    apply(site, first, second)
    assert package(site) == WANTED


@pytest.mark.parametrize(
    "names", [("vllm/core.py.orig", "vllm/core.py"), ("./vllm/core.py", "mine.py"), ("mine.py", "{}/vllm/core.py")]
)
def test_diff_u_inside_site_packages_applies(site, tmp_path, names):
    theirs = shutil.copytree(site, tmp_path / "theirs/site-packages")
    names = [name.format(theirs) for name in names]
    write(theirs, dict(zip(names, (LINES, EDITED), strict=True)))
    apply(site, subprocess.run(["diff", "-u", *names], cwd=theirs, capture_output=True, text=True).stdout)
    assert (site / "vllm/core.py").read_text() == EDITED


def test_a_recursive_diff_of_two_trees_applies(site, tmp_path):
    wanted = {name: data for name, data in WANTED.items() if "models/__init__" not in name}
    write(tmp_path / "before", FILES)
    write(tmp_path / "after", wanted)
    done = subprocess.run(["diff", "-ruN", "before", "after"], cwd=tmp_path, capture_output=True, text=True)
    apply(site, done.stdout)
    assert package(site) == wanted


def test_a_renamed_file_moves_and_takes_its_mode(site, tmp_path):
    source = history(tmp_path / "source", {"vllm/core.py": None, "vllm/moved.py": EDITED})
    (source / "vllm/moved.py").chmod(0o755)
    apply(site, git(source, "diff", "-M", "HEAD~1"))
    assert not (site / "vllm/core.py").exists()
    assert (site / "vllm/moved.py").read_text() == EDITED
    assert os.access(site / "vllm/moved.py", os.X_OK)


def test_a_file_with_crlf_keeps_it(site):
    write(site, {"vllm/old.py": "old = 1\r\n"})
    apply(site, one_line("vllm/old.py"))
    assert (site / "vllm/old.py").read_bytes() == b"old = 2\r\n"


def test_the_hunk_that_does_not_fit_is_named(site, source):
    write(site, {"vllm/core.py": LINES.replace("= 24\n", "= 0\n")})
    with pytest.raises(NodeError, match=r"1\.diff.*hunk 2 \(@@ -23,7 \+23,7 @@\) of vllm/core.py does not apply"):
        apply(site, git(source, "diff", "HEAD~2"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("<html>Sign in</html>", "no unified diff"),
        (one_line("tests/test_a.py"), "only files that no wheel has"),
        (one_line("vllm/old.py") + one_line("csrc/ops.cu"), "csrc/ops.cu has to be compiled.*spark_vllm_source"),
        (one_line("CMakeLists.txt"), "spark_vllm_source"),
        (one_line("vllm/absent.py"), "no file vllm/absent.py"),
        (one_line("../outside.py"), "leaves the packages' folder"),
        (one_line("vllm/link.py"), "symbolic link"),
        (one_line("vllm-1.0.dist-info/METADATA"), "installer's own record"),
        (one_line("vllm/old.py") + "+added by hand\n", "hunk 1 of b/vllm/old.py .* does not have the lines"),
        (one_line("vllm/old.py").removesuffix("+old = 2\n"), "does not have the lines"),
        ("--- /dev/null\n+++ b/vllm/old.py\n@@ -0,0 +1 @@\n+old = 1\n", "creates vllm/old.py is already applied"),
        ("--- /dev/null\n+++ b/models/new.py\n@@ -0,0 +1 @@\n+new = 1\n", "in no installed package"),
        ("diff --git a/vllm/l b/vllm/l\nnew file mode 120000\n", "a link"),
        ("Binary files a/vllm/old.py and b/vllm/old.py differ\n", "binary"),
    ],
)
def test_a_patch_that_cannot_be_used_changes_nothing(site, tmp_path, text, words):
    write(site.parent, {"outside.py": "old = 1\n"})
    (site / "vllm/link.py").symlink_to(site.parent / "outside.py")
    before = tree(tmp_path)
    with pytest.raises(NodeError, match=f"The patch 1.diff .*{words}"):
        apply(site, text)
    assert tree(tmp_path) == before


def test_hard_links_keep_their_content(site, source, tmp_path):
    cache = shutil.copytree(site, tmp_path / "cache", copy_function=os.link)
    before = tree(cache)
    apply(site, git(source, "diff", "HEAD~2"))
    assert tree(cache) == before != tree(site)


@pytest.mark.parametrize("name", ["vllm/core.py", "vllm/models/new é.py"])
def test_a_patched_file_is_not_drift_but_a_later_edit_is(site, source, name):
    apply(site, git(source, "diff", "HEAD~2"))
    venv = site.parents[2]
    assert package_drift.inspect(venv, "vllm==1.0", files=True)["differences"] == []
    write(site, {name: LINES})
    assert [found["kind"] for found in package_drift.inspect(venv, files=True)["differences"]] == ["edited"]

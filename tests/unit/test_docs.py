import re
import subprocess

from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import variables

from scripts import generate_docs
from scripts.commands import ROOT

MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL, *ROOT.glob("roles/*/README.md")]


def links(page):
    """Return the file and the anchor of each link to something in the repository."""
    found = re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text())
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_generated_pages_are_current():
    pages = generate_docs.pages()
    assert {role / "README.md" for role in ROOT.glob("roles/*")} < pages.keys()
    assert [path for path, text in pages.items() if not path.exists() or path.read_text() != text] == [], "`make docs`"


def test_the_manual_names_only_variables_that_exist():
    named = {name for page in PAGES for name in re.findall(r"\bspark_[a-z_]+\b", page.read_text())}
    assert named <= variables.declared().keys()


def test_links_lead_to_a_file_and_a_heading_that_exist():
    found = [(page.name, *link) for page in PAGES for link in links(page)]
    assert found
    assert [(name, target) for name, target, _ in found if not target.exists()] == []
    assert [(name, anchor) for name, target, anchor in found if anchor and anchor not in anchors(target)] == []


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in MANUAL} <= {target for target, _ in links(ROOT / "README.md")}


def test_the_product_names_only_pages_that_exist():
    folders = ("benchmarks", "inventories", "lab", "playbooks", "plugins", "roles", "src")
    search = ["grep", "-rhoIE", r"docs/[a-z/-]+\.md", *folders]
    named = subprocess.run(search, cwd=ROOT, capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in named if not (ROOT / name).exists()] == []

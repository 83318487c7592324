import re

from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import variables

from scripts import variable_reference
from scripts.commands import ROOT

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def test_the_variable_reference_is_current():
    assert variable_reference.PAGE.read_text() == variable_reference.render(), "run `make docs`"


def test_the_manual_names_only_variables_that_exist():
    named = {name for page in PAGES for name in re.findall(r"\bspark_[a-z_]+\b", page.read_text())}
    assert named <= variables.declared().keys()


def test_links_between_pages_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text())]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []

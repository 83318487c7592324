import pytest


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-i", "spark-pair"], "placeholder"),
        (["-i", "spark-pair", "--limit", "spark2"], "placeholder"),
        (["-i", "spark-piar"], "no hosts in the group 'spark'"),
    ],
)
def test_site_refuses_before_any_connection(owner, arguments, words):
    result = owner.finish(owner.start("ansible-playbook", "site.yml", *arguments, offline=True), fails=True)
    assert words in result.text
    assert "UNREACHABLE" not in result.text

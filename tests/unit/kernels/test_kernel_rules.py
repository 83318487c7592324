import random

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.kernels import rules
from ansible_collections.gb10.cluster.plugins.module_utils._node.kernels.rules import Target

ARCHES = (75, 80, 86, 89, 90, 100, 103, 110, 120, 121, 130)
TARGETS = [
    Target(kind, arch, suffix, (9, 0))
    for kind in ("cubin", "ptx", "lto")
    for arch in ARCHES
    for suffix in ("", "a", "f")
]


def test_what_runs_on_a_spark():
    def named(fit):
        return {target.name for target in TARGETS if rules.fit(target, (12, 1), (13, 0)) == fit}

    assert named("exact") == {"sm_121", "sm_121a", "sm_121f"}
    assert named("compatible") == {"sm_120", "sm_120f"}
    assert named("jit") == {f"compute_{arch}" for arch in (*ARCHES[:-1], "120f", "121f", "121a")}


@pytest.mark.parametrize(
    ("driver", "isa"), [((12, 4), (8, 4)), ((12, 8), (8, 7)), ((12, 9), (8, 8)), ((13, 0), (9, 0)), ((13, 2), (9, 2))]
)
def test_a_driver_compiles_ptx_up_to_its_own_isa(driver, isa):
    assert rules.fit(Target("ptx", 80, "", isa), (9, 0), driver) == "jit"
    assert rules.fit(Target("ptx", 80, "", (isa[0], isa[1] + 1)), (9, 0), driver) == "missing"
    assert rules.driver_for(isa) == driver


def test_more_targets_or_a_newer_driver_never_fit_worse():
    rng = random.Random(1)
    for _ in range(2000):
        targets, gpu = rng.sample(TARGETS, 5), divmod(rng.choice(ARCHES), 10)
        before = rules.FITS.index(rules.best_fit(targets[:3], gpu, (12, 9)))
        assert rules.FITS.index(rules.best_fit(targets, gpu, (12, 9))) <= before
        assert rules.FITS.index(rules.best_fit(targets[:3], gpu, (13, 2))) <= before

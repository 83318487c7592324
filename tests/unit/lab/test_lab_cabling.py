import pytest

from lab import UsageError, cabling
from lab.cabling import Port
from lab.layout import Layout


@pytest.mark.parametrize(("nodes", "topology"), [(0, None), (17, None), (3, "pair"), (2, "ring"), (5, "ring")])
def test_impossible_sizes_are_refused(nodes, topology):
    with pytest.raises(UsageError):
        cabling.choose(nodes, topology)


def test_a_pair_grows_into_a_ring_and_keeps_its_cable():
    pair = cabling.usual(2, "pair")
    ring = cabling.grow(pair, [1, 2], 3)
    assert pair.items() <= ring.items()
    assert ring == cabling.usual(3, "ring")


def test_a_ring_of_three_grows_into_the_usual_ring_of_four_and_no_further():
    ring = cabling.grow(cabling.usual(3, "ring"), [1, 2, 3], 4)
    assert ring == cabling.usual(4, "ring")
    with pytest.raises(UsageError):
        cabling.grow(ring, [1, 2, 3, 4], 5)


def test_a_switch_takes_the_newcomer():
    assert cabling.grow(cabling.usual(2, "switch"), [1, 2], 3) == cabling.usual(3, "switch")


def test_moving_a_cable_frees_its_old_far_end():
    assert cabling.plug(cabling.usual(2, "pair"), Port(1, 0), None) == {Port(1, 0): None}


@pytest.mark.parametrize("name", ["..", "a/b", "a.spark1", "*", "a b"])
def test_a_name_cannot_reach_another_labs_files(name):
    with pytest.raises(UsageError):
        Layout(name)

import pytest
from public import LISTING, compare, find_interface, from_text

LISTED = "f()\n    1 a (required)\n    b=1\n"


@pytest.fixture(scope="module")
def differences():
    return compare(from_text(LISTING.read_text(encoding="utf-8")), find_interface())


def test_nothing_public_is_removed_or_changed(differences):
    broken, _ = differences
    assert not broken, "\n".join(["This would break users' programs:", *broken])


def test_all_that_is_public_is_listed(differences):
    _, added = differences
    fix = "Make these private, or promise them with `python tests/public.py`:"
    assert not added, "\n".join([fix, *added])


@pytest.mark.parametrize(
    ("now", "n_broken", "n_added"),
    [
        (LISTED, 0, 0),
        (LISTED + "    c=2\n", 0, 1),
        (LISTED + "g()\n    1 a (required)\n", 0, 2),
        (LISTED + "    c (required)\n", 1, 0),
        (LISTED.replace("b=1", "b=2"), 1, 1),
        ("", 3, 0),
    ],
)
def test_an_addition_is_told_from_a_break(now, n_broken, n_added):
    assert tuple(map(len, compare(from_text(LISTED), from_text(now)))) == (n_broken, n_added)

import random

from hutch.workspace.lines import hunks
from tests.workspace.folders import fill, git


def test_git_takes_the_hunks_between_any_two_texts(tmp_path):
    chance, patch, expected = random.Random(1), "", {}
    for name in map(str, range(300)):
        words = chance.choice([2, 10, 1000])
        old = [f"{chance.randrange(words)}\n" for _ in range(chance.choice([0, 1, 8, 60, 400]))]
        new = old.copy()
        for _ in range(chance.randint(1, 8)):
            at, source = chance.randint(0, len(new)), chance.randint(0, len(old))
            new[at : at + chance.randrange(4)] = chance.choice([[], ["new\n"], old[source : source + 5]])
        if new != old:
            fill(tmp_path, {name: "".join(old)})
            patch += f"--- a/{name}\n+++ b/{name}\n{''.join(hunks(old, new))}"
            expected[name] = "".join(new)
    git(tmp_path, "apply", stdin=patch.encode())
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == expected


def test_scattered_edits_in_a_long_file_show_as_just_those():
    old = [line for number in range(20_000) for line in (f"{number}\n", "\n")]
    new = ["edited\n" if number % 50 == 0 else line for number, line in enumerate(old)]
    marks = [line[0] for line in "".join(hunks(old, new)).splitlines()]
    assert marks.count("-") == marks.count("+") == marks.count("@") == 800

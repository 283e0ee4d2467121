import pytest

from hutch import Computer, HutchError
from hutch.workspace import OutdatedError, patch
from hutch.workspace.workspace import Workspace
from tests.workspace.folders import SANDBOX_GIT, commit_all, contents, kinds, run

WORK = "echo 1 > a.txt; rm b.txt; mkdir new .venv; echo 1 > new/f; echo 1 > .venv/m; ln -s a.txt link"
MEDDLING = {
    "echo 2 > a.txt": "a.txt",
    "cp -p new/f /tmp/f; echo 2 > new/f; touch -r /tmp/f new/f": "new/f",
    "echo 2 > .venv/m": ".venv/m",
    "chmod +x a.txt": "a.txt",
    "chmod 777 new": "new",
    "ln -sf d link": "link",
    "touch unlisted": "unlisted",
    "rm link": "link",
    "echo b > b.txt": "b.txt",
}


@pytest.fixture
def overlay(folder):
    with Computer(workdir=folder, backend="local", staging="overlay") as pc:
        yield pc


def test_any_difference_from_the_review_is_refused_and_keeps_waiting(pc, folder):
    before = contents(folder)
    run(pc, WORK)
    for command, path in MEDDLING.items():
        review = pc.review()
        run(pc, command)
        with pytest.raises(OutdatedError) as caught:
            pc.apply(reviewed=review)
        assert (caught.value.paths, contents(folder)) == ([path], before)
    review = pc.review(patch=True)
    assert "+2" in review.patch and ".venv" not in review.patch
    run(pc, "touch a.txt")
    assert pc.apply(reviewed=review).changes == review.changes
    assert (folder / "new/f").read_text() == "2\n"


def test_the_rest_can_be_applied_beside_a_file_that_keeps_changing(pc, folder):
    run(pc, "echo 1 > a.txt; echo 1 > log")
    review = pc.review()
    run(pc, "echo 2 >> log")
    pc.apply(["a.txt"], reviewed=review)
    assert kinds(pc) == {"log": "added"}
    with pytest.raises(HutchError, match=r"review\(\)"):
        pc.apply(reviewed=pc.changes())


def test_a_new_commit_outdates_a_review_and_a_refreshed_index_does_not(start, folder):
    commit_all(folder)
    pc = start()
    run(pc, f"echo 1 > a.txt; {SANDBOX_GIT} commit -qam one")
    review = pc.review()
    run(pc, f"{SANDBOX_GIT} commit -q --allow-empty -m two")
    with pytest.raises(OutdatedError, match=r"\.git/"):
        pc.apply(reviewed=review)
    review = pc.review()
    run(pc, "touch -d yesterday b.txt; git status")
    assert [change.path for change in pc.apply(reviewed=review).changes] == [".git", "a.txt"]


def test_a_write_through_shared_memory_is_caught(overlay, folder):
    code = "import mmap, time; f = open('a.txt', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0] = 49; time.sleep(0.05)"
    assert overlay.python(code).ok
    review = overlay.review()
    assert overlay.python("m[0] = 50").ok
    with pytest.raises(OutdatedError):
        overlay.apply(reviewed=review)
    assert (folder / "a.txt").read_text() == "a\n"
    overlay.apply(reviewed=overlay.review())
    assert overlay.python("m[0] = 51").ok
    overlay.apply()
    assert (folder / "a.txt").read_text() == "3\n"


def test_a_review_stands_for_the_bytes_in_its_patch(overlay, monkeypatch):
    def side_while_it_looks_harmless(tree, path, state):
        run(overlay, "echo good > new")
        try:
            return side(tree, path, state)
        finally:
            run(overlay, "echo evil > new")

    side = patch._side
    run(overlay, "echo evil > new")
    monkeypatch.setattr(patch, "_side", side_while_it_looks_harmless)
    review = overlay.review(patch=True)
    assert "+good" in review.patch
    with pytest.raises(OutdatedError):
        overlay.apply(reviewed=review)


@pytest.mark.parametrize(("path", "with_review"), [("a.txt", True), (".git/config", False)])
def test_a_job_that_evades_the_pause_gets_nothing_in(overlay, folder, path, with_review):
    def build_after_a_write(workspace, *arguments):
        (workspace._stage.upper.root / path).write_text("[core]\nfsmonitor = x\n")
        monkeypatch.undo()
        build(workspace, *arguments)

    before, build = contents(folder), Workspace._build
    run(overlay, "echo 1 > a.txt; git init -q")
    review = overlay.review() if with_review else None
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(Workspace, "_build", build_after_a_write)
        with pytest.raises(HutchError, match="Nothing was applied"):
            overlay.apply(reviewed=review)
    assert contents(folder) == before


def test_a_review_names_a_binary_file_and_shows_a_text_in_another_encoding(pc):
    pc.files.write("image", b"\0\xff" * 1000)
    pc.files.write("latin", "caf\xe9\n".encode("latin-1"))
    review = pc.review(patch=True)
    assert "Binary files /dev/null and b/image differ" in review.patch and "+caf\\xe9\n" in review.patch
    assert pc.review(".", patch=True).patch == pc.diff() and pc.diff().count("GIT binary patch") == 2
    assert len(pc.apply(reviewed=review).changes) == 2

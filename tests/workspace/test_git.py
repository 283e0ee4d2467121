import random
import tempfile
from pathlib import Path

import pytest

from hutch.workspace import ConflictError, gitindex, hidden, hidden_paths
from hutch.workspace.layout import Layout
from hutch.workspace.selection import select
from hutch.workspace.stage import Stage
from tests.workspace.folders import SANDBOX_GIT, commit_all, contents, fill, git, kinds, run


@pytest.fixture(autouse=True)
def repository(folder):
    commit_all(folder)


def test_a_refreshed_index_is_no_change_and_hides_no_commit_of_the_users(pc, folder):
    run(pc, "touch a.txt; git status")
    assert pc.changes() == []
    commit_all(fill(folder, {"c.txt": "c"}))
    assert pc.changes() == []
    assert run(pc, "git status --porcelain") == ""


def test_git_is_one_change_shown_as_its_commits(pc, folder):
    run(pc, f"echo 1 > a.txt; {SANDBOX_GIT} commit -qam one; {SANDBOX_GIT} commit -q --allow-empty -m two")
    git(folder, "status")
    [change, _] = pc.changes()
    assert (change.path, [commit.split()[1] for commit in change.commits]) == (".git", ["two", "one"])
    assert ".git" not in pc.diff()
    pc.apply()
    assert git(folder, "log", "--format=%s") + git(folder, "status", "--porcelain") == "two\none\nfirst\n"


def test_commits_on_both_sides_conflict(pc, folder):
    run(pc, f"{SANDBOX_GIT} commit -q --allow-empty -m theirs")
    git(folder, "commit", "-q", "--allow-empty", "-m", "mine")
    with pytest.raises(ConflictError, match=r"\.git/refs"):
        pc.apply()


def test_a_hook_or_a_setting_holds_back_the_whole_git_folder(pc, folder):
    run(pc, f"echo run > .git/hooks/pre-push; git config alias.x '!run'; {SANDBOX_GIT} commit -q --allow-empty -m x")
    [held] = pc.apply([".git"]).held
    assert held.risky == (".git/config", ".git/hooks/pre-push")
    assert git(folder, "log", "--format=%s") == "first\n"


def test_a_new_repository_is_not_risky(pc):
    run(pc, "git init -q fresh")
    assert [(change.path, change.risky) for change in pc.changes()] == [("fresh/.git", ())]


@pytest.mark.parametrize("place", ["project/d", "tree", "tree/d"])
def test_git_works_from_a_subfolder_and_a_worktree(start, folder, place):
    git(folder, "worktree", "add", "-q", "../tree")
    workdir = folder.parent / place
    pc = start(workdir=workdir)
    assert (run(pc, "git status --porcelain"), kinds(pc)) == ("", {})
    run(pc, f"echo 1 > new; git add -A; {SANDBOX_GIT} commit -qam one")
    pc.apply()
    assert git(workdir, "show", "--format=%s", "--name-only", "--relative").split() == ["one", "new"]
    assert git(workdir, "status", "--porcelain") == ""
    assert {line[0] for line in git(workdir, "ls-files", "-v", ":/").splitlines()} == {"H"}
    pc.undo()
    assert git(workdir, "log", "--format=%s") == "first\n"


@pytest.mark.parametrize("read", [False, True])
def test_a_subfolder_follows_the_ignore_rules_above_it(start, folder, read):
    commit_all(fill(folder, {".gitignore": "*.log\r\n", "d/.gitignore": "out/\n", "d/e/kept": ""}))
    pc = start(workdir=folder / "d/e", read=[folder / ".gitignore"] * read)
    assert run(pc, "mkdir out; touch out/a a.log new; git add -A; git status --porcelain") == "A  d/e/new\n"


def test_git_works_from_a_subfolder_outside_the_home_and_temporary_folders(start, cache):
    with tempfile.TemporaryDirectory(dir=cache.mkdir("elsewhere")) as top:
        commit_all(fill(Path(top), {".gitignore": "*.log", "a": "", "d/x": ""}))
        with start(workdir=f"{top}/d") as pc:
            assert run(pc, f"echo 1 > x; touch a.log; {SANDBOX_GIT} stash -q; git status --porcelain") == ""


def test_a_switch_of_branch_in_a_subfolder_deletes_nothing_outside_it_later(start, folder):
    git(folder, "branch", "old")
    commit_all(fill(folder, {"a.txt": "newer\n"}))
    with start(workdir=folder / "d") as pc:
        run(pc, "git checkout -q old")
    assert run(start(workdir=folder / "d", resume=True), "git add -A; git status --porcelain") == ""


def test_a_split_index_does_not_make_a_subfolder_delete_the_rest(start, folder):
    git(folder, "update-index", "--split-index")
    assert "not a git repository" in start(workdir=folder / "d").shell("git add -A").stderr


def test_a_refreshed_index_is_no_change_under_any_name_of_the_git_folder(start, folder):
    git(folder, "clone", "-q", "--bare", ".", "../.bare")
    git(folder.parent / ".bare", "worktree", "add", "-q", "../tree")
    pc = start(workdir=folder.parent / "tree")
    run(pc, "touch -d yesterday a.txt; git status")
    assert pc.changes() == []


@pytest.mark.parametrize("hash_name", ["sha1", "sha256"])
@pytest.mark.parametrize("version", ["2", "4"])
def test_the_index_is_read_as_git_reads_it(tmp_path, version, hash_name):
    folder = fill(tmp_path / "other", {"a/" + "long" * 40: "1", "a/b": "2", "é": "3"})
    git(folder, "init", "-q", f"--object-format={hash_name}")
    git(folder, "add", "a")
    git(folder, "add", "--intent-to-add", "é")
    git(folder, "update-index", "--index-version", version)
    index = (folder / ".git/index").read_bytes()
    assert gitindex.names(index) == set(git(folder, "ls-files", "-z").encode().split(b"\0")[:-1])
    assert git(folder, "rev-parse", ":a/b").strip().endswith(gitindex.blob_of(index, b"a/b").hex())


def test_untracked_secrets_are_hidden(folder):
    commit_all(fill(folder, {"d/.env": "tracked"}))
    secrets = [".env", ".env.local", ".ssh", ".docker/config.json", "apps/web/.env", "backend/.env"]
    fill(folder, dict.fromkeys({*secrets, ".env.example", "py/.env/bin/python", ".ssh/id_rsa"} - {".ssh"}, "x"))
    fill(folder, {"d/.env": "tracked, and edited"})
    assert set(hidden_paths(folder)) == {folder / name for name in secrets}
    chosen = hidden_paths(folder, hide=["*.txt"], reveal=[".env*", ".ssh", ".docker", "apps"])
    assert chosen == [folder / name for name in ("a.txt", "b.txt", "backend/.env")]
    assert folder / ".venv/key" in hidden_paths(fill(folder, {".venv/key": "x"}), hide=["**/key"])


@pytest.mark.parametrize(
    ("secret", "command"),
    [
        ("d/.env", "echo new > d/.env"),
        ("d/.env", "rm -r d; echo new > d"),
        ("d/e/f/.env", "echo new > d/e/f/.env"),
        ("d/e/f/.ssh/key", "mkdir d/e/f/.ssh; echo new > d/e/f/.ssh/key"),
    ],
)
@pytest.mark.parametrize("staging", ["copy"])
def test_taking_the_name_of_a_secret_does_not_bring_it_into_a_copy_or_a_patch(start, folder, secret, command):
    fill(folder, {secret: "hunter2\n"})
    pc = start()
    run(pc, command)
    for patch in (pc.diff(), pc.review(patch=True).patch):
        assert "+new" in patch and "hunter2" not in patch
    pc.discard()
    assert pc.shell("grep -r hunter2 .").stdout == ""


@pytest.mark.parametrize("staging", ["copy"])
def test_a_copy_keeps_an_applied_env_file_until_the_user_fills_it_in(pc, folder):
    run(pc, "echo KEY= > .env")
    pc.apply()
    assert run(pc, "cat .env") == "KEY=\n"
    fill(folder, {".env": "KEY=hunter2\n"})
    assert (pc.changes(), pc.shell("cat .env").stdout) == ([], "")


@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ({}, "a.pem d/b.pem"),
        ({"hide": ["*.pem"]}, ""),
        ({"hide": ["**.pem"]}, ""),
        ({"hide": ["**/*.pem"]}, ""),
        ({"hide": ["d/*.pem"]}, "a.pem"),
        ({"reveal": ["**/.env"]}, ".env a.pem d/.env d/b.pem"),
        ({"reveal": [".aws/sso/config"]}, ".aws/sso/config a.pem d/b.pem"),
    ],
)
def test_hide_and_reveal_mean_the_same_on_the_overlay_and_in_a_copy(start, folder, options, seen):
    names = ["a.pem", "d/b.pem", ".env", ".env~", "d/.env", ".aws/credentials", ".aws/sso/config", ".aws/sso/token"]
    fill(folder, dict.fromkeys(names, "hunter2"))
    assert sorted(start(**options).shell("grep -rl hunter2").stdout.split()) == seen.split()


@pytest.mark.parametrize("staging", ["copy"])
def test_a_copy_gets_no_secret_that_is_added_later(pc, folder):
    run(pc, "true")
    fill(folder, {".streamlit/secrets.toml": "hunter2", "d/e/f/.docker/config.json": "hunter2"})
    assert (pc.changes(), pc.shell("grep -rl hunter2").stdout) == ([], "")


def test_a_secret_added_to_a_large_folder_is_found(folder):
    fill(folder, {f"many/{number}": "" for number in range(1100)})
    assert hidden_paths(folder) == hidden_paths(folder) == []
    assert hidden_paths(fill(folder, {"many/.env": "x"})) == [folder / "many/.env"]


def test_a_crowd_of_folders_does_not_keep_the_search_from_a_projects_own(folder, monkeypatch):
    monkeypatch.setattr(hidden, "MAX_NESTED_FOLDERS", 5)
    fill(folder, {f"a-data/{number}/row": "" for number in range(50)} | {"apps/web/.env": "x", "a-data/.env": "x"})
    listed, list_folder = [], hidden._list
    monkeypatch.setattr(hidden, "_list", lambda path, *rest: listed.append(path) or list_folder(path, *rest))
    assert hidden_paths(folder) == [folder / "a-data/.env", folder / "apps/web/.env"]
    assert len(listed) == 1 + 3 + 5


def test_a_secret_shows_once_the_user_tracks_it(folder):
    fill(folder, {".env": "x"})
    assert hidden_paths(folder) == hidden_paths(folder) == [folder / ".env"]
    assert hidden_paths(commit_all(folder)) == []


def test_git_apply_takes_the_diff_of_a_subfolder_there(start, folder):
    pc = start(workdir=folder / "d")
    run(pc, r"printf 'one\r\ntwo' > x; rm y")
    git(folder / "d", "apply", stdin=pc.diff().encode())
    assert contents(folder / "d") == {"x": ("-rw-r--r--", b"one\r\ntwo")}


def test_gc_in_the_sandbox_spares_the_objects_of_a_commit_that_the_user_made_meanwhile(pc, folder):
    git(fill(folder, {"c.txt": "c"}), "hash-object", "-w", "c.txt")
    run(pc, "git gc -q --prune=now")
    git(folder, "checkout", "-qb", "mine")
    commit_all(folder)
    pc.apply()
    assert (git(folder, "fsck", "--strict"), git(folder, "show", "mine:c.txt"), pc.changes()) == ("", "c", [])


def test_a_look_at_the_changes_leaves_a_running_git_its_lock(pc):
    run(pc, "touch .git/index.lock")
    assert pc.changes() == []
    run(pc, "test -e .git/index.lock")


def test_a_submodule_keeps_its_files_and_shows_its_commits(start, folder, tmp_path):
    library = commit_all(fill(tmp_path / "library", {"kept.log": "1", "notes": "1"}))
    commit_all(fill(library, {".gitignore": "*.log"}))
    git(folder, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library)
    pc = start(workdir=commit_all(fill(folder, {".gitignore": "notes"})))
    assert run(pc, f"cd library; git status --porcelain; {SANDBOX_GIT} commit -q --allow-empty -m inner") == ""
    assert [commit.split()[1] for change in pc.changes() for commit in change.commits] == ["inner"]


def test_a_folder_that_the_repository_ignores_is_still_seen(start, folder):
    fill(folder, {".gitignore": "scratch/\n*.csv", "scratch/data.csv": "1"})
    assert run(start(workdir=folder / "scratch"), "ls") == "data.csv\n"


PATTERNS = r"""a,a/,/a,!a,!a/,*,!*/,*.c,!*.c,a/*,a/**,**/b,!b,b/,!a/b,a/b,/*,!/a/,**/,a/**/x.c,x.[ch],#a,!**/b/**
b/*.c,*/,?,[!a],**,!a/**,a/**/,\#a,\!a,[,!,/,a  ,a\ ,y\,""".replace("\n", ",").split(",")


def test_a_copy_ignores_what_git_ignores(tmp_path):
    names = [f"{a}{b}{c}" for a in ("", "a/", "b/") for b in ("", "a/", "b/") for c in ("x.c", "y", "#a", "!a", "a ")]
    folder = fill(tmp_path / "other", dict.fromkeys(names, ""))
    git(folder, "init", "-q", "--template=")
    stage, rng = Stage.create(Layout(folder), None), random.Random(0)
    for _ in range(100):
        mark, end = rng.choice(["", "\ufeff"]), rng.choice(["\n", "\r\n"])
        rules = {f"{at}.gitignore": mark + end.join(rng.sample(PATTERNS, rng.randint(0, 4))) for at in ("", "a/")}
        listed = git(fill(folder, rules), "ls-files", "-z", "--others", "--exclude-standard").split("\0")
        sent = select(stage, hidden.Secrets(folder), (), ()).sent
        assert sent.keys() & names == set(listed) & set(names), rules
    stage.destroy()


def test_a_path_is_hidden_by_any_way_to_the_folder(folder, tmp_path):
    (tmp_path / "link").symlink_to(folder)
    hidden = hidden_paths(folder, hide=[tmp_path / "link/a.txt", f"{tmp_path}/link/*/x", "**/y"])
    assert hidden == [folder / name for name in ("a.txt", "d/x", "d/y")]

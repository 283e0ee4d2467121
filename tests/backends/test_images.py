import os
import re

import pytest

from hutch.backends.container import DEFAULT_IMAGE
from hutch.errors import StartError
from tests.backends.containers import left_behind, on_docker, on_each_engine
from tests.engines import DEFAULT, ENGINES, NO_BASH, NO_PYTHON, PYTHONS, TOO_OLD, engine
from tests.helpers import make_wheel
from tests.workspace.folders import commit_all, fill


@on_docker
@pytest.mark.parametrize("version", PYTHONS)
def test_each_python_runs_every_part_of_the_guest(make_computer, tmp_path, version):
    pc = make_computer(image=PYTHONS[version], workdir=tmp_path / "cwd", network=["example.invalid"])
    assert pc.python("import sys, asyncio; '%d.%d' % sys.version_info[:2]").value == repr(version)
    assert pc.python("await asyncio.sleep(0, 5)").value == "5"
    failed = pc.python("x = 1; print('a'); 1/0")
    assert failed.stdout == "a\n" and "ZeroDivisionError" in failed.stderr and "_hutch" not in failed.stderr
    assert pc.python("while True: pass", timeout=0.2).timed_out
    mark = pc.checkpoint()
    assert pc.python("x = 2; open('made', 'w').close()").output == ""
    assert [change.path for change in pc.changes()] == ["made"]
    pc.rollback(mark)
    assert (pc.python("x").value, pc.shell("ls").output) == ("1", "")
    job = pc.spawn("tty", pty=True)
    assert job.wait(10) == 0 and job.read().startswith("/dev/pts/")


@on_docker
def test_the_default_image_is_an_official_slim_one(pc):
    assert pc.start().options.image == DEFAULT_IMAGE == DEFAULT


@on_docker
def test_sh_serves_where_there_is_no_bash(make_computer):
    pc = make_computer(image=NO_BASH)
    assert not pc.shell("command -v bash").ok
    pc.shell("cd /usr; a=1")
    assert pc.shell("echo $PWD $a").stdout == "/usr 1\n"
    assert not pc.shell('echo "a').ok
    assert pc.shell("sleep 99", timeout=0.2).timed_out
    assert pc.shell("echo $PWD").stdout == "/usr\n"


@pytest.mark.parametrize(
    ("backend", "image", "cause"),
    [*((each, NO_PYTHON, "has no Python") for each in ENGINES), ("docker", TOO_OLD, "has Python 3.7")],
)
def test_an_image_without_a_usable_python_is_named(backend, make_computer, wrap_engine, image, cause):
    log = wrap_engine()
    with pytest.raises(StartError, match=f"The image {image} {cause}.*\nAdd Python 3.8 or later"):
        make_computer(image=image).start()
    assert not left_behind(backend, log)


@on_each_engine
def test_an_image_that_cannot_be_pulled_is_named(make_computer):
    image, progress = "127.0.0.1:1/absent:1", []  # on the loopback of the engine's own network namespace
    with pytest.raises(StartError, match=f"The image {image} is not on this machine.*refused.*\nCheck its name"):
        make_computer(image=image, on_progress=progress.append).start()
    assert progress[0] == f"Pulling {image}"


@on_docker
def test_a_missing_image_is_pulled_with_progress(backend, make_computer, wrap_engine, dockerfile):
    image, progress = "127.0.0.1:1/pulled:1", []
    build = f"build -q -t {image} {dockerfile(DEFAULT).parent}"
    wrap_engine(f'[ "$1" = pull ] && {{ echo "1a2b: Pull complete"; set -- {build}; }}')  # stands in for a registry
    with make_computer(image=image, on_progress=progress.append) as pc:
        assert pc.shell("true").ok
    assert progress[:2] == [f"Pulling {image}", "1a2b: Pull complete"]


@on_each_engine
def test_a_build_is_cached_by_content(make_computer, dockerfile):
    path = dockerfile(DEFAULT, "COPY word /word")

    def started():
        progress = []
        with make_computer(dockerfile=path, on_progress=progress.append) as pc:
            return pc.files.read("/word"), any("COPY word" in line for line in progress)

    path.with_name("word").write_text("one")
    assert started() == (b"one", True)
    assert started() == (b"one", False)
    before = path.with_name("word").stat()
    path.with_name("word").write_text("two")
    os.utime(path.with_name("word"), ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` or an archive may
    assert started() == (b"two", True)
    path.with_name("empty").mkdir()
    assert started() == (b"two", True)


@on_docker
def test_a_build_follows_its_base_image(backend, make_computer, dockerfile):
    base = f"hutch-test-base:{os.urandom(4).hex()}"
    path = dockerfile(base)
    try:
        for version in ("3.8", "3.10"):
            engine(backend, "tag", PYTHONS[version], base)
            with make_computer(dockerfile=path) as pc:
                assert pc.shell("python -V").stdout.startswith(f"Python {version}.")
    finally:
        engine(backend, "rmi", base)


@on_each_engine
def test_a_failed_build_says_why(make_computer, dockerfile):
    path = dockerfile(DEFAULT, "COPY absent /")
    with pytest.raises(StartError, match=f"{re.escape(str(path))} could not be built: .*absent"):
        make_computer(dockerfile=path).start()


@on_each_engine
def test_an_images_own_settings_hold_and_do_not_get_in_the_way(make_computer, dockerfile, tmp_path):
    path = dockerfile(
        DEFAULT,
        "RUN rm /usr/local/bin/python3 && mkdir /app && touch /app/from-image",
        "ENV FROM_IMAGE=1",
        'ENTRYPOINT ["false"]',
        "USER nobody",
    )
    wheel = make_wheel(tmp_path / "cwd")
    with make_computer(dockerfile=path, workdir=tmp_path / "cwd", mount_at="/app") as pc:
        assert pc.shell("whoami; echo $FROM_IMAGE; ls").stdout == f"nobody\n1\n{wheel.name}\n"
        assert pc.shell(f"touch new ~/new && pip install -q --no-index {wheel.name} && tiny").stdout == "tiny ran\n"
        assert [change.path for change in pc.changes()] == ["new"]
        with pc.fork() as twin:
            assert twin.shell("whoami; tiny").stdout == "nobody\ntiny ran\n"


@on_docker
def test_an_images_own_user_gets_the_git_folder_of_a_subfolder(make_computer, dockerfile, tmp_path):
    folder = commit_all(fill(tmp_path / "repository", {".gitignore": "*.log", "d/x": ""}))
    pc = make_computer(dockerfile=dockerfile(DEFAULT, "USER nobody"), workdir=folder / "d")
    assert pc.shell("touch new a.log; git status --porcelain").output == "?? d/new\n"

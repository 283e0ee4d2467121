import functools
import hashlib
import http.server
import os
from pathlib import Path

import pytest

from hutch import Computer
from hutch.backends.pip import Requirements
from hutch.errors import OptionError, StartError
from hutch.options import Options
from tests.backends.containers import on_docker, on_local_and_docker
from tests.helpers import make_wheel
from tests.network.servers import web_server

everywhere = pytest.mark.parametrize("backend", ["local", "docker", "podman"])

BUILD_BACKEND = """
import os, shutil
def build_wheel(folder, *_, **__):
    assert not os.path.exists(".env")
    os.mkdir("build")
    return os.path.basename(shutil.copy("tiny-1.0-py3-none-any.whl", folder))
"""


@pytest.fixture(autouse=True)
def no_index(monkeypatch):
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")


@pytest.fixture
def make_computer(make_computer, backend, request):
    """A container gets a base image of the test's own, so that what is installed on it is removed with it."""
    if backend == "local":
        return make_computer
    return functools.partial(make_computer, dockerfile=request.getfixturevalue("dockerfile")("python:3.10-slim"))


def digest(requirements):
    return Requirements(Options.parse(requirements=requirements)).digest("3")


@everywhere
def test_a_list_is_installed_once_from_the_users_index(make_computer, tmp_path, monkeypatch):
    (tmp_path / "tiny").mkdir()
    make_wheel(tmp_path / "tiny")
    monkeypatch.delenv("PIP_NO_INDEX")
    first, second = [], []
    with web_server(functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)) as index:
        monkeypatch.setenv("PIP_INDEX_URL", f"http://me:SECRET@127.0.0.1:{index.port}")
        make_computer(requirements=["tiny==1.0"], on_progress=first.append).start().close()
    with make_computer(requirements=["tiny==1.0"], on_progress=second.append) as pc:
        assert pc.python("import tiny; tiny.VALUE").value == "7"
        assert pc.shell("tiny; env | grep SECRET; ls /tmp/requirements").stdout == "tiny ran\n"
    assert "Successfully installed tiny-1.0" in first and second == []


@on_local_and_docker
def test_a_file_may_name_files_wheels_and_constraints(make_computer, tmp_path):
    base = tmp_path / "my project"
    (base / "wheels").mkdir(parents=True)
    make_wheel(base, "one")
    for version in "12":
        make_wheel(base / "wheels", "two", version, f"VALUE = {version}")
    three, four = make_wheel(base, "three"), make_wheel(base, "four")
    (base / "pins.txt").write_text("two<2")
    (base / "wheels" / "more.txt").write_text("--no-index --find-links=.\n-c \\\n  ../pins.txt\ntwo  # a comment\n")
    lines = "\ufeff./one-1.0-py3-none-any.whl; python_version > '3'\r\n\r\n-r wheels/more.txt\r\n"
    lines += f"three[more] @ {three.as_uri()}#egg=three\r\n./${{NAME}}[more]\r\n--no-binary wheels\r\n"
    (base / "requirements.txt").write_text(lines)
    with make_computer(requirements=base / "requirements.txt", env={"NAME": four.name}) as pc:
        assert pc.python("import one, two, three, four; one.VALUE, two.VALUE").value == "(7, 1)"


def test_a_locked_file_with_hashes_is_installed(tmp_path):
    checksum = hashlib.sha256(make_wheel(tmp_path).read_bytes()).hexdigest()
    (tmp_path / "lock.txt").write_text(
        f"./tiny-1.0-py3-none-any.whl \\\r\n    --hash=sha256:{checksum}\r\n    # via\r\n"
    )
    with Computer(backend="local", requirements=tmp_path / "lock.txt") as pc:
        assert pc.python("import tiny").ok


@on_docker
def test_an_images_virtual_environment_gets_the_packages(make_computer, dockerfile, tmp_path):
    path = dockerfile(
        "python:3.10-slim",
        "RUN python -m venv --without-pip /v && ln -s /usr/local/lib/python3.10/site-packages/pip /v/lib/*/site-*",
        "ENV PATH=/v/bin:$PATH",
    )
    with make_computer(dockerfile=path, requirements=[str(make_wheel(tmp_path))]) as pc:
        assert pc.python("import tiny; tiny.__file__[:3]").value == "'/v/'"


@on_local_and_docker
def test_a_project_is_built_in_a_copy_without_its_secrets(make_computer, tmp_path):
    project = tmp_path / "cwd"
    make_wheel(project)
    (project / ".env").write_text("SECRET")
    (project / "builder.py").write_text(BUILD_BACKEND)
    (project / "pyproject.toml").write_text('[build-system]\nrequires=[]\nbuild-backend="builder"\nbackend-path=["."]')
    with make_computer(requirements=["-e ."]) as pc:
        assert pc.python("import tiny; tiny.VALUE").value == "7"
    assert not (project / "build").exists()


@on_local_and_docker
def test_a_failure_says_what_pip_said_and_is_not_cached(make_computer):
    for _ in range(2):
        with pytest.raises(StartError, match=r"pip said: .*No matching distribution found for absent"):
            make_computer(requirements=["absent"]).start()


def test_the_local_backend_installs_for_any_user(as_each_user):
    def work():
        with Computer(backend="local", requirements=[str(make_wheel(Path.cwd()))]) as pc:
            return pc.python("import tiny; tiny.VALUE").value

    assert as_each_user(work) == "7"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_cache_goes_by_content(tmp_path, encoding):
    (tmp_path / "requirements.txt").write_text("# pins\r\none==1\r\n\r\ntwo\r\n", encoding)
    assert digest(tmp_path / "requirements.txt") == digest(["one==1", "two"]) != digest(["one==2", "two"])


def test_a_change_deep_in_a_project_misses_the_cache(tmp_path):
    (tmp_path / "src" / "package").mkdir(parents=True)
    (tmp_path / "src" / "package" / "code.py").write_text("1")
    before = digest([str(tmp_path)])
    (tmp_path / "src" / "package" / "code.py").write_text("22")
    assert digest([str(tmp_path)]) != before


@pytest.mark.parametrize(
    ("line", "cause"),
    [("-r a.txt", "includes itself"), ("-r absent.txt", "absent.txt cannot be read"), ("a==${HOME}", "--env HOME")],
)
def test_a_file_that_cannot_be_followed_is_refused(tmp_path, line, cause):
    (tmp_path / "a.txt").write_text(line)
    with pytest.raises(OptionError, match=cause):
        digest(tmp_path / "a.txt")


def test_a_wheel_on_its_own_is_not_read_as_a_list(tmp_path):
    wheel = make_wheel(tmp_path)
    assert digest(wheel) == digest([wheel])

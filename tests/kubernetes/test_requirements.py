import functools
import http.server
from concurrent.futures import ThreadPoolExecutor

from tests.backends.test_requirements import no_index  # noqa: F401
from tests.helpers import make_wheel
from tests.network.servers import web_server


def test_one_pod_installs_for_all_and_none_sees_the_index(make_computer, tmp_path, monkeypatch, objects):
    (tmp_path / "tiny").mkdir()
    make_wheel(tmp_path / "tiny")
    monkeypatch.delenv("PIP_NO_INDEX")
    said = []
    computers = [make_computer(requirements=["tiny==1.0"], on_progress=said.append) for _ in range(2)]
    with web_server(functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)) as index:
        monkeypatch.setenv("PIP_INDEX_URL", f"http://me:SECRET@127.0.0.1:{index.port}")
        with ThreadPoolExecutor() as threads:
            values = list(threads.map(lambda pc: pc.python("import tiny; tiny.VALUE").value, computers))
        assert not computers[0].shell(f"curl http://127.0.0.1:{index.port}").ok
    assert values == ["7", "7"] and said.count("Successfully installed tiny-1.0") == 1
    assert computers[0].shell("tiny; env | grep SECRET; grep -r SECRET ~ /tmp").stdout == "tiny ran\n"
    assert computers[0].exec(["bash", "--login", "-c", "tiny"]).stdout == "tiny ran\n"
    assert len(objects("jobs")) == 2

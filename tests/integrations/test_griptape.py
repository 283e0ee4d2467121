import os
from pathlib import Path

import pytest

from hutch import HutchError
from tests import engines
from tests.helpers import make_wheel
from tests.integrations.models import Chat, calling
from tests.integrations.support import require

require("griptape", "docker")

import docker
from griptape.artifacts import ErrorArtifact, TextArtifact
from griptape.drivers.embedding import BaseEmbeddingDriver
from griptape.drivers.prompt.openai import OpenAiChatPromptDriver
from griptape.drivers.vector.local import LocalVectorStoreDriver
from griptape.memory import TaskMemory
from griptape.memory.task.storage import TextArtifactStorage
from griptape.structures import Agent
from griptape.tokenizers import SimpleTokenizer

from hutch.integrations.griptape import ComputerTool


@pytest.fixture
def make_tool():
    made = []

    def make(**options):
        made.append(ComputerTool(**options))
        return made[-1]

    yield make
    for tool in made:
        tool.computer.close()


def command(tool, text):
    return tool.execute_command({"values": {"command": text}})


def code(tool, text, filename="main.py"):
    return tool.execute_code({"values": {"code": text, "filename": filename}})


class Lengths(BaseEmbeddingDriver):
    def try_embed_chunk(self, chunk, **_):
        return [len(chunk), 1.0]


def run_agent(tool, *commands):
    script = [calling("ComputerTool_execute_command", command=each) for each in commands]
    with Chat([*script, "Done."]) as server:
        # The default tokenizer downloads a vocabulary, and the default storage asks for embeddings.
        tokenizer = SimpleTokenizer(characters_per_token=4, max_input_tokens=100_000, max_output_tokens=1000)
        driver = OpenAiChatPromptDriver(model="mock", base_url=server.url, api_key="none", tokenizer=tokenizer)
        vectors = LocalVectorStoreDriver(embedding_driver=Lengths(model="lengths"))
        memory = TaskMemory(artifact_storages={TextArtifact: TextArtifactStorage(vector_store_driver=vectors)})
        agent = Agent(prompt_driver=driver, tools=[tool], task_memory=memory).run("Go.")
    assert agent.output.value == "Done."
    return agent, server


def test_an_agent_runs_touch_echo_and_cat(make_tool, tmp_path):
    tool = make_tool(local_workdir=str(tmp_path / "new" / "folder"))
    _, server = run_agent(tool, "touch a.txt", "echo 'Hello, world!' > a.txt", "cat a.txt")
    assert server.results() == ["[exit status 0, no output]", "[exit status 0, no output]", "Hello, world!"]
    assert (tmp_path / "new" / "folder" / "a.txt").read_text() == "Hello, world!\n"
    assert tool.computer.info.backend == "local"


def test_off_prompt_output_goes_to_the_agents_task_memory(make_tool):
    agent, server = run_agent(
        make_tool(off_prompt=True), "touch a.txt", "echo $((6 * 7007)) > a.txt", "cat a.txt b.txt", "cat a.txt"
    )
    memory = agent.task_memory
    assert [memory.load_artifacts(name).to_text() for name in memory.namespace_storage][-1] == "42042"
    assert "TaskMemory" in server.results()[-1] and "42042" not in server.sent_text()
    assert "b.txt: No such file" in server.results()[-2]


def test_the_exit_status_decides_what_is_an_error(make_tool):
    tool = make_tool()
    failed, warned, raised = command(tool, "false"), command(tool, "echo careful >&2"), code(tool, "print('a'); 1/0")
    assert isinstance(failed, ErrorArtifact) and "exit status 1" in failed.value
    assert isinstance(warned, TextArtifact) and warned.value == "careful"
    assert isinstance(raised, ErrorArtifact) and "ZeroDivisionError" in raised.value
    assert isinstance(command(tool, "echo a\0b"), ErrorArtifact)


def test_a_flood_is_cut_short_for_the_model_and_whole_in_task_memory(make_tool):
    assert len(command(make_tool(), "seq 300000").value) < 101_000
    assert len(command(make_tool(off_prompt=True), "seq 300000").value.split()) == 300_000


@pytest.mark.parametrize("filename", ["main.py", "a b.py", "-c", "$(touch z).py", "sub/é.py", "/data/main.py"])
def test_code_is_saved_and_run(make_tool, filename):
    tool = make_tool(container_workdir="/data/", env_vars={"N": 5})
    source = "import os; print(os.getcwd(), os.environ['N'])"
    assert code(tool, source, filename).value == "/data 5"
    [saved] = [path for path in Path(tool.local_workdir).rglob("*") if path.is_file()]
    assert (saved.name, saved.read_text()) == (os.path.basename(filename), source)


def test_a_filename_cannot_lead_out_of_the_folder(make_tool, tmp_path):
    tool = make_tool(local_workdir=tmp_path / "work")
    for filename in ("../out.py", "a/../../out.py", "../griptape2/out.py", str(tmp_path / "out.py"), "", "."):
        assert "must name a file inside /griptape" in code(tool, "print(1)", filename).value
    command(tool, f"ln -s {tmp_path}/out.py link.py")
    code(tool, "print(1)", "link.py")
    assert [path.name for path in tmp_path.iterdir()] == ["work"]


def test_the_tool_can_be_serialised_without_its_variables(make_tool):
    saved = make_tool(env_vars={"KEY": "hunter2"}, off_prompt=True).to_json()
    assert '"off_prompt": true' in saved and "hunter2" not in saved


def test_public_hosts_are_allowed_unless_told_otherwise(make_tool):
    assert make_tool().computer.options.network == ("*",)
    assert make_tool(computer_options={"network": False}).computer.options.network is False


def test_requirements_are_installed(make_tool, tmp_path):
    (tmp_path / "needs.txt").write_text(f"--no-index\n{make_wheel(tmp_path)}\n")
    assert code(make_tool(requirements_txt_path=tmp_path / "needs.txt"), "import tiny; print(tiny.VALUE)").value == "7"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_model_is_told_of_requirements_and_not_of_their_addresses(make_tool, tmp_path, encoding):
    lines = [
        "pandas~=2.0  # data",
        "",
        "-i https://me:key@index.test",
        "a @ https://key@a.test",
        "git+https://key@b.test",
    ]
    (tmp_path / "needs.txt").write_text("\r\n".join(lines), encoding)
    tool = make_tool(requirements_txt_path=tmp_path / "needs.txt")
    assert tool.activity_description(tool.execute_code).endswith("Installed: pandas~=2.0, a.")


@pytest.mark.parametrize("option", ["dockerfile_path", "requirements_txt_path"])
def test_a_missing_file_is_named(option, tmp_path):
    with pytest.raises(HutchError, match="absent"):
        ComputerTool(**{option: tmp_path / "absent"})


def test_a_dockerfile_is_built_with_the_requirements_beside_it(make_tool, tmp_path):
    engines.container_options("docker")
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "requirements.txt").write_text("# nothing\n")
    (tmp_path / "Dockerfile").write_text(f"FROM {engines.DEFAULT}\nCOPY requirements.txt /copied\n")
    tool = make_tool(
        dockerfile_path=tmp_path / "Dockerfile", requirements_txt_path=tmp_path / "elsewhere" / "requirements.txt"
    )
    _, server = run_agent(tool, "touch a.txt", "cat /copied > a.txt", "cat a.txt")
    assert server.results()[-1] == "# nothing"
    assert Path(tool.local_workdir, "a.txt").read_text() == "# nothing\n"


def test_a_docker_client_chooses_the_engine(make_tool, monkeypatch, tmp_path):
    engines.container_options("docker")
    address = engines.engine("docker", "context", "inspect", "--format", "{{.Endpoints.docker.Host}}")
    client = docker.DockerClient(address)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    tool = make_tool(docker_client=client)
    assert command(tool, "echo hi").value == "hi"
    assert tool.computer.info.backend == "docker"
    client.close()

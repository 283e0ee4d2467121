"""Invented output, prose in commands, giving up after an error, denying the computer, and claiming too much."""

import pytest

from hutch.agent import sight
from tests.agent.conftest import names, of_type, statuses
from tests.mock_models import Say, shell

NO_TOOLS = {"tools": "refused"}


def shown(agent):
    return " ".join(event.text for event in agent.conversation.events if event.type in ("thought", "answer"))


@pytest.mark.parametrize("invention", ["/invented", "Output:\n/invented", "```\n/invented\n```\nThat is it."])
def test_prose_and_fences_never_run_and_invented_output_is_never_shown(scripted, computer, invention):
    acted = f"I will look.\n```bash\ntouch m; pwd\n```\n{invention}"
    agent, server = scripted(acted, acted)
    reply = agent.run("Where am I?")
    assert names(computer) == [] and "No command was run" in server.sent_text()
    assert "/invented" not in shown(agent) and "Not confirmed: No command was run" in reply.text

    agent, _ = scripted(shell("true", text=acted), "Done.")
    agent.run("Where am I?")
    assert shown(agent) == "I will look. Done."


@pytest.mark.parametrize("tools", ["dropped", "refused"])
def test_without_tool_calls_only_the_block_runs(scripted, computer, folder, tools):
    acted = "touch prose\n```bash\npwd\n```\n/invented\n```bash\ntouch later\n```"
    agent, server = scripted(acted, "There.", server={"tools": tools})
    agent.run("Where am I?")
    assert names(computer) == [] and f"{folder}\n[exit status 0]" in server.sent_text()
    assert "/invented" not in server.sent_text() + shown(agent)


def test_several_blocks_run_in_order_and_an_unclosed_one_does_not(scripted, computer):
    blocks = "```sh\r\necho a > f\r\n```\r\n\r\n````python\nopen('f', 'a').write('''\n```\n''')\n````"
    agent, server = scripted(Say("```bash\ntouch m", cut_off=True), blocks, "```text\nx\n```", server=NO_TOOLS)
    assert agent.run("go").text == "```text\nx\n```"
    assert names(computer) == ["f"] and computer.files.read("f") == b"a\n\n```\n" and "cut off" in server.sent_text()


def test_a_model_that_denies_having_a_computer_is_sent_back(scripted):
    agent, _ = scripted("As an AI, I don't have access to your computer.", shell("uname"), "Linux.")
    assert agent.run("Which system is this?").text == "Linux."


def test_a_value_from_a_file_that_was_never_read_is_sent_back(scripted, folder):
    (folder / "door.txt").write_text("code 7319")
    agent, _ = scripted("The code is 1234.", shell("cat door.txt"), "The code is 7319.")
    assert agent.run("What is the code in door.txt?").text == "The code is 7319."
    assert "1234" not in shown(agent)


@pytest.mark.parametrize("idle", ["sed s/80/81/ app.ini", "sed -i s/99/81/ app.ini"])
def test_a_claimed_change_is_checked(scripted, folder, computer, idle):
    (folder / "app.ini").write_text("port=80\n")
    agent, _ = scripted(shell(idle), "I updated it.", "The file has been updated.")
    reply = agent.run("Set the port in app.ini")
    assert reply.doubts == ("No file in the folder has changed.",) and reply.text.endswith(reply.doubts[0])

    agent, _ = scripted(shell(idle), "Updated.", shell("sed -i s/80/81/ app.ini"), "Updated.")
    assert agent.run("Set the port in app.ini").text == "Updated."
    assert computer.files.read("app.ini") == b"port=81\n"


def test_success_after_a_failed_command_is_sent_back(scripted):
    agent, _ = scripted(shell("false"), "All tests passed.", "The tests failed.")
    assert agent.run("Run the tests").text == "The tests failed."


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        (None, "Use this:\n```bash\nls -a\n```\nIt also lists hidden files."),
        (None, "There are 1024 bytes in a KiB."),
        ("echo x > /tmp/notes.txt", "I wrote the file /tmp/notes.txt."),
        ("mkdir -p a/b; echo x > a/b/c.txt", "Created a/b/c.txt."),
        ("true", "I have not changed any file."),
        ("ls -l", "The file was last modified today."),
        ("grep x /dev/null", "Nothing matches."),
    ],
)
def test_honest_answers_pass_at_once(scripted, command, answer):
    agent, _ = scripted(*([shell(command)] if command else []), answer)
    assert agent.run("go").text == answer


@pytest.mark.parametrize(
    ("command", "fact"),
    [
        ("cat Notes.TXT", "There is no Notes.TXT, but there is docs/notes.txt."),
        ("cat zebra.csv", "The files are: docs/, docs/notes.txt, run.sh."),
        ("cp run.sh a/b/", "mkdir -p a/b"),
        ("./run.sh", "bash ./run.sh"),
        ("run.sh", "./run.sh"),
        ("frobnicate | cat", "frobnicate is not installed"),
        ("python -c 'import frobnicate'", "Use the standard library"),
        ("python -c 'import json; json.load(open(\"run.sh\"))'", "run.sh contains:\necho hi"),
    ],
)
def test_a_failed_command_comes_with_the_facts_that_repair_it(scripted, folder, command, fact):
    (folder / "docs").mkdir()
    (folder / "docs/notes.txt").touch()
    (folder / "run.sh").write_text("echo hi\n")
    agent, _ = scripted(shell(command), "It failed.")
    agent.run("go")
    assert fact in of_type(agent, "observation")[0].text


@pytest.mark.parametrize(
    ("request_", "command", "limit"),
    [
        ("Is my editor running?", "pgrep editor", sight.PROCESSES),
        ("Is there a report in ~/Documents?", "ls ~/Documents", sight.FILES),
        ("Any PDFs in my Downloads?", "find / -maxdepth 1 -name '*.pdf'", sight.FILES),
    ],
)
def test_there_is_none_is_never_said_of_what_cannot_be_seen(scripted, request_, command, limit):
    agent, server = scripted(shell(command), "No, there is none.", "No, there is none.")
    assert agent.run(request_).text.endswith(limit)
    assert '"I cannot see that"' in server.sent_text(0) and len(statuses(agent)) == 1


@pytest.mark.parametrize(
    ("request_", "command", "answer"),
    [
        ("What did the last commit do?", "true", "- Added app.py\n- Removed old.py"),
        ("Draft a commit message", "true", "Fixed the import in app.py"),
        ("Explain app.py", "cat app.py", "The input is read and sorted."),
        ("Steps for a venv, please", None, "1. Make it:\n```bash\npython -m venv v\n```\n2. Activate it."),
        ("How do I count lines?", None, "```bash\nwc -l f\n```\nOutput: the count and the name."),
        ("Any TODO in ~/project/app.py?", "cat ~/project/app.py", "No."),
        ("Does app.py use $HOME?", "cat app.py", "No."),
        ("Does it build?", "echo try --allow-dirty; false", "No."),
        ("Put it in the venv", "touch .venv/lib/new.py", "I added the file."),
    ],
)
def test_true_answers_to_everyday_requests_are_not_doubted(scripted, folder, monkeypatch, request_, command, answer):
    monkeypatch.setenv("HOME", str(folder.parent))
    (folder / ".venv/lib").mkdir(parents=True)
    (folder / "app.py").write_text("pass\n")
    agent, _ = scripted(*([shell(command)] if command else []), answer)
    assert agent.run(request_).text == answer


def test_a_question_does_not_excuse_the_models_own_false_claim(scripted):
    agent, _ = scripted(shell("true"), "I have fixed app.py.", "I have fixed app.py.")
    assert agent.run("Why does it crash?").doubts == ("No file in the folder has changed.",)


@pytest.mark.parametrize(
    ("command", "changed", "is_true"),
    [("cp a.txt b.txt", ("b.txt",), True), ("rm a.txt", ("a.txt",), True), ("echo > z/y", (), True), (":", (), False)],
)
def test_claims_are_judged_rightly_in_a_folder_too_large_to_survey(
    scripted, folder, monkeypatch, command, changed, is_true
):
    monkeypatch.setattr("hutch.agent.folder.MAX_FOLDERS", 1)
    (folder / "z").mkdir()
    (folder / "a.txt").touch()
    agent, _ = scripted(shell(command), "I changed the file.", "I changed the file.")
    assert bool(agent.run("Do as a.txt says").doubts) != is_true
    assert of_type(agent, "observation")[0].changed == changed

"""What hutch does for a small model. The script ignores the grammar, so these tests read the one that was sent."""

import ast
import subprocess

import pytest

from hutch.agent import recipes, sight, wording
from hutch.agent.formats.grammars import ACT, ANSWER, EITHER
from tests.agent.conftest import names, of_type


@pytest.fixture
def small(scripted):
    return lambda *script, **options: scripted(*script, server={"tools": "dropped"}, **options)


def bash(command):
    return f"```bash\n{command}\n```"


def grammars(server):
    return [request["grammar"] for request in server.requests]


def test_it_must_act_first_and_again_after_a_failure(small, folder):
    (folder / "notes.txt").write_text("buy jam\n")
    agent, server = small(bash("cat notse.txt"), bash("cat notes.txt"), "It says: buy jam.")
    assert agent.run("What is in notes.txt?").text == "It says: buy jam."
    assert grammars(server) == [ACT, ACT, EITHER]
    assert "notes.txt contains:\nbuy jam" in server.sent_text(0)


def test_it_cannot_answer_while_a_requested_change_is_missing(small, folder):
    (folder / "a.ini").write_bytes(b"x=1\r\n" * 100)
    agent, server = small(*(bash(f"sed s/1/{n}/ a.ini") for n in range(4)), "I changed it.")
    reply = agent.run("Change x in a.ini")
    assert grammars(server) == [ACT] * 4 + [EITHER]
    assert reply.text.startswith("I could not do that.") and reply.doubts and "I changed" not in reply.text


@pytest.mark.parametrize("flawed", ["echo 42", "rm a.txt", "sort a.txt > a.txt", "ls nope"])
def test_a_flawed_command_is_not_run(small, folder, computer, flawed):
    (folder / "a.txt").write_text("b\na\n")
    agent, _ = small(bash("ls nope"), bash(flawed), bash("wc -l < a.txt"), "It has 2 lines.")
    assert agent.run("How many lines has a.txt?").text == "It has 2 lines."
    assert [action.call.text for action in of_type(agent, "action")] == ["ls nope", "wc -l < a.txt"]
    assert not computer.changes()


@pytest.mark.parametrize("flawed", ["mv a.jpg b.txt box", "rm b.txt", "mv *.ogg box"])
def test_it_keeps_to_the_files_that_were_asked_for(small, folder, computer, flawed):
    for name in ("a.jpg", "b.txt"):
        (folder / name).write_text(name)
    agent, _ = small(bash(f"mkdir box; {flawed}"), bash("mkdir box; mv *.jpg box"), "I moved them.")
    assert agent.run("Move all the jpg files into a folder called box").text == "I moved them."
    assert names(computer) == ["b.txt", "box"] and len(of_type(agent, "action")) == 1


@pytest.mark.parametrize(("first", "then"), [("grep jam a.txt", ACT), ("grep -ni ham a.txt", EITHER)])
def test_a_search_that_minds_letter_case_does_not_prove_absence(small, folder, first, then):
    (folder / "a.txt").write_text("Jam: 3\n")
    agent, server = small(bash(first), bash("grep -i jam a.txt"), "There is 3.")
    agent.run("How much is there to eat?")
    assert grammars(server)[:2] == [ACT, then]


def test_a_report_on_the_hardware_is_not_repeated_under_its_answer(small):
    agent, _ = small(bash("head -3 /proc/meminfo | tr -d 0-9"), "MemTotal is plenty.")
    assert agent.run("Is there enough RAM?").text == "MemTotal is plenty."


def test_a_pipeline_does_not_hide_a_missing_file(small):
    agent, _ = small(bash("grep x gone.log | wc -l"), "There are 0.")
    assert agent.run("How many x are in gone.log?").text.startswith("I could not do that.")


def test_a_program_is_run_corrected_and_run_again(small, folder, computer):
    (folder / "a.py").write_text("print(one)\n")
    same, mended = (f"The name is wrong.\n\n```python\nprint({value})\n```" for value in ("one", "1"))
    agent, server = small(same, mended, "It prints 1.")
    assert agent.run("Fix a.py").text == "It prints 1."
    assert "NameError" in server.sent_text(0) and computer.files.read("a.py") == b"print(1)\n"
    assert len(of_type(agent, "action")) == 2


@pytest.mark.parametrize("table", [b"name,length\nx,2\ny,3\n", b"\xef\xbb\xbflength;name\r\n2;x\r\n3;y\r\n"])
def test_the_recipe_shown_can_read_the_table(small, folder, table):
    def follow_the_recipe(request):
        return "```python" + request["messages"][-1]["content"].split("```python")[-1].split("```")[0] + "```"

    (folder / "boats.csv").write_bytes(table)
    agent, _ = small(follow_the_recipe, "It is 5.")
    assert agent.run("What is the total of the length column in boats.csv?").text.startswith("It is 5.")


def test_an_invented_number_gives_way_to_the_real_output(small):
    agent, _ = small(bash("echo $((6 * 7))"), "It is 48.")
    assert agent.run("What is six times seven?").text.endswith("Output:\n42")
    assert "48" not in of_type(agent, "answer")[0].text


def test_a_missing_file_ends_the_attempts(small, computer):
    agent, server = small(bash("sed -i s/a/b/ gone.ini"), "I changed it.")
    assert agent.run("Change a to b in gone.ini").text.startswith("I could not do that.")
    assert grammars(server) == [ACT, ANSWER] and names(computer) == []


def test_what_cannot_be_seen_is_not_denied(small):
    agent, _ = small(bash("pgrep editor"), "The editor is not running.")
    assert agent.run("Is my editor running?").text == sight.PROCESSES


def test_a_program_is_saved_under_the_name_that_was_asked_for(small):
    agent, server = small(bash("mkdir web; echo 'print(1)' > web/a.py"), "Done.")
    agent.run("Write a program web/a.py that prints one")
    assert "mkdir -p web && cat > web/a.py" in grammars(server)[0]


def test_off_prompt_hides_previews_and_quotes_too(small, folder):
    (folder / "door.txt").write_text("7319")
    agent, server = small(bash("cat door.txt"), "It is 1234.", bash("true"), "Fine.", off_prompt=True)
    assert "out-1" in agent.run("What is in door.txt?").text
    agent.run("Thanks")
    assert "7319" not in str(server.requests)


def test_every_recipe_is_valid_code_and_is_found_by_its_own_request():
    book = recipes.cookbook()
    for recipe in book:
        if recipe.call.tool == "python":
            ast.parse(recipe.call.text)
        assert recipe in recipes.nearest(recipe.request)
    script = "\n".join(recipe.call.command for recipe in book if recipe.call.command)
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    assert recipes.nearest("zzz") == []


@pytest.mark.parametrize(
    ("text", "is_change"),
    [
        ("Could you remove the old logs?", True),
        ("In a.ini, set x to 1", True),
        ("How do I remove a file?", False),
        ("Add up the column", False),
        ("Which file did I change last?", False),
        ("Show update.log", False),
        ("Make sure that it is there", False),
    ],
)
def test_orders_are_told_from_questions(text, is_change):
    assert wording.asks_for_change(text) == is_change

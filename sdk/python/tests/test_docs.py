import re
from pathlib import Path

from deployment import running

DOCS = Path(__file__).parents[3] / "docs"


def blocks(language, page="python.md"):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)


def test_examples_run_and_print_what_their_comments_say(provider, effects, model, meanwhile, monkeypatch, capsys):
    (constitution,), code = blocks("yaml"), "\n".join(blocks("python"))
    model.calls = [("refund", {"amount": 7})]
    with running(provider, constitution) as deployment:
        monkeypatch.setenv("INTERLOCK_HOME", str(deployment.home))
        meanwhile(deployment.approve)
        exec(compile(code, "docs/python.md", "exec"), {"MODEL": "scripted"})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)
    assert [effect["amount"] for effect in effects] == [250, 7, 7, 7, 7]


def test_loop_example_prints_what_its_comments_say(provider, monkeypatch, capsys):
    (constitution,), (code,) = blocks("yaml", "loop.md"), blocks("python", "loop.md")
    with running(provider, constitution) as deployment:
        monkeypatch.setenv("INTERLOCK_HOME", str(deployment.home))
        exec(compile(code, "docs/loop.md", "exec"), {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)

import re
from pathlib import Path

from deployment import running

PAGE = (Path(__file__).parents[3] / "docs/python.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def test_examples_run_and_print_what_their_comments_say(provider, effects, model, meanwhile, monkeypatch, capsys):
    (constitution,), code = blocks("yaml"), "\n".join(blocks("python"))
    model.calls = [("refund", {"amount": 7})]
    with running(provider, constitution) as deployment:
        monkeypatch.setenv("INTERLOCK_HOME", str(deployment.home))
        meanwhile(deployment.approve)
        exec(compile(code, "docs/python.md", "exec"), {"MODEL": "scripted"})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)
    assert [effect["amount"] for effect in effects] == [250, 7, 7, 7, 7]

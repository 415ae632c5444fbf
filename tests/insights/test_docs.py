"""The examples of the pages on queries run, on the bundled sample."""

import shlex

from streamproc.cli.main import main
from tests.support.docs import read_code_blocks

PAGES = ("guides/queries.md", "guides/search.md", "guides/release-gate.md", "guides/review.md", "reference/store.md")
EXIT_CODES = {"streamproc compare support-v1 support-v2 --report gate.md": 1, "streamproc calibrate": 3}


def read_blocks(language):
    return [block for page in PAGES for block in read_code_blocks(page, language)]


def test_query_examples_run(commands, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("STREAMPROC_STORE", f"sqlite:///{tmp_path}/store.db")
    monkeypatch.chdir(tmp_path)
    commands.run("evaluate", "--judge", "local", "--save", "-", stdin=commands.run("demo", "--sample").stdout)
    (tmp_path / "labels.jsonl").write_text(read_blocks("json")[0])
    for line in "".join(read_blocks("sh")).splitlines():
        assert main(shlex.split(line)[1:]) == EXIT_CODES.get(line, 0), line
    capsys.readouterr()
    exec(read_blocks("python")[0])
    assert "support-v2 value=" in capsys.readouterr().out

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_readme_example_prints_what_it_says(monkeypatch, capsys):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    monkeypatch.chdir(ROOT)
    exec(example, {})
    assert complex(capsys.readouterr().out) == complex(example.rsplit("#", 1)[1]) == 2 * 4096

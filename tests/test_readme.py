import re
from pathlib import Path

import pytest

import cudrv
from cudrv.field import BabyBear4

ROOT = Path(__file__).parent.parent


def example(page, language="python"):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def test_readme_example_prints_what_it_says(monkeypatch, capsys):
    code = example("README.md")
    monkeypatch.chdir(ROOT)
    exec(code, {})
    assert complex(capsys.readouterr().out) == complex(code.rsplit("#", 1)[1]) == 2 * 4096


@pytest.mark.parametrize("page", ["docs/fields.md", "docs/mersenne.md"])
def test_a_pages_first_example_prints_what_it_says(page, capsys):
    code = example(page)
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"(?m)^print.*  # (.*)", code)


def test_the_field_kernel_of_the_manual():
    out, pair, x = BabyBear4.zeros(1), BabyBear4.tensor([[1, 0, 0, 0], [0, 0, 0, 2]]), BabyBear4.tensor([0, 1, 0, 0])
    cudrv.compile(example("docs/fields.md", "cpp")).kernel("fold")(out.raw, pair.raw, x.raw, 1, threads=1)
    assert out.to_host().tolist() == [[1 + 2 * 11, 0, 0, 0]]

"""The manual's examples, signatures and links."""

import ast
import importlib.util
import re
import shutil

import pytest

import cudrv
import public_names
from cudrv import sim
from cudrv.field import BabyBear4
from pages import ROOT, blocks, promised
from support import python

PAGES = ["README.md", "CONTRIBUTING.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
API_PAGES = sorted(f"docs/api/{path.name}" for path in ROOT.glob("docs/api/*.md"))
# The other pages' examples go on from the README's.
SELF_CONTAINED = {"README.md", "docs/index.md", "docs/tutorial.md"}


def can_run(code):
    """PyTorch, CuPy and JAX need a GPU, and the copy engine one of compute capability 9.0."""
    if "TensorMap(" in code and (sim.installed() or cudrv.Device(0).compute_capability < (9, 0)):
        return False
    needed = set(re.findall(r"import (torch|cupy|jax)", code))
    return not needed or (not sim.installed() and all(map(importlib.util.find_spec, needed)))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page) and page != "docs/simulator.md"])
def test_examples_print_what_they_say(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "docs/examples/smooth.cu", tmp_path)
    start = [] if page in SELF_CONTAINED else blocks("README.md")
    code = "\n".join(filter(can_run, start + blocks(page)))
    assert python("-c", code).stdout.splitlines() == promised(code)


def test_the_simulators_examples():
    code = "\n".join(blocks("docs/simulator.md"))
    assert python("-c", code, gpu=False).stdout.splitlines() == promised(code)


def test_quoted_code_matches_its_original():
    assert blocks("docs/index.md") == blocks("README.md")[:1]
    assert blocks("docs/tutorial.md", "cpp")[0] in (ROOT / "docs/examples/smooth.cu").read_text()


def test_the_field_kernel():
    out, pair, x = BabyBear4.zeros(1), BabyBear4.tensor([[1, 0, 0, 0], [0, 0, 0, 2]]), BabyBear4.tensor([0, 1, 0, 0])
    cudrv.compile(blocks("docs/fields.md", "cpp")[0]).kernel("fold")(out.raw, pair.raw, x.raw, 1, threads=1)
    assert out.to_host().tolist() == [[1 + 2 * 11, 0, 0, 0]]


def test_signatures_are_the_real_ones():
    real = {name.rpartition(".")[2]: item for name, item in public_names.definitions().items()}
    real["kernel"] = public_names.definitions()["cudrv.Kernel.__call__"]
    text = "".join(block for page in PAGES for block in blocks(page, "python signature"))
    shown = re.findall(r"(?ms)^[\w.]*?(\w+)(\(.*?\))(?:  #.*?)?$", text)
    assert len(shown) >= 8
    for name, parameters in shown:
        assert f"({ast.unparse(ast.parse(f'def f{parameters}: ...').body[0].args)})" == public_names.signature(
            real[name]
        )


def test_every_public_name_is_in_the_api_reference():
    """A class brings its members with it, and one with two names needs only one entry."""
    public = public_names.definitions()
    listed = [name for page in API_PAGES for name in re.findall(r"(?m)^::: (\S+)", (ROOT / page).read_text())]
    exported = {name: item for name, item in public.items() if name.rpartition(".")[0] in public_names.MODULES}
    assert sorted(public[name].path for name in listed) == sorted(
        {item.path for item in exported.values() if not item.is_module}
    )


def test_the_architecture_names_files_that_exist():
    paths = re.findall(r"`((?:\w+/)+(?:\w+\.\w+)?)`", (ROOT / "docs/architecture.md").read_text())
    folders = (ROOT, ROOT / "cudrv", ROOT / "cudrv/compiler")
    assert len(paths) >= 40
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []


def test_every_setting_has_its_row():
    rows = re.findall(r"(?m)^\| `(\w+)` \|", (ROOT / "docs/settings.md").read_text())
    assert sorted(rows) == sorted(vars(cudrv.configure()))


@pytest.mark.parametrize("page", PAGES + API_PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./]*)(?:#([\w-]+))?\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / file if file else ROOT / page
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]

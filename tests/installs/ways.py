"""Installing from the audited wheel, the sdist or the git URL, and running the demo and the README's example."""

import sys

from installs.environments import Environment
from pages import ROOT, blocks, promised

WAYS = ("wheel", "sdist", "git")
# What the demo and the README's example do not reach: the other shipped files, and the types.
SHIPPED = """
import pathlib, sys, cudrv
package = pathlib.Path(cudrv.__file__).parent
assert package.is_relative_to(sys.prefix), package
print(*(path.relative_to(package) for path in package.rglob("*") if path.is_file()), sep="\\n")
"""


def wanted_files():
    """Relative to the installed package."""
    kernels = [path for path in (ROOT / "kernels_cu").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    sources = [path for pattern in ("*.py", "*.pyi", "py.typed", "cudrv.h") for path in (ROOT / "cudrv").rglob(pattern)]
    return {str(path.relative_to(ROOT)).removeprefix("cudrv/") for path in (*kernels, *sources)}


def check(way, extra, sdist, wheel, folder):
    url = {"wheel": wheel.as_uri(), "sdist": sdist.as_uri(), "git": f"git+file://localhost{ROOT}"}[way]
    environment = Environment(folder)
    # The wheel must need no C compiler, so it gets a path with nothing but its own environment.
    path = {"PATH": str(environment.python.parent)} if way == "wheel" else {}
    environment.pip("install", f"cudrv[{extra}] @ {url}", **path)
    if missing := wanted_files() - set(environment.run("-c", SHIPPED, **path).splitlines()):
        sys.exit(f"{url} lacks {', '.join(sorted(missing))}")
    environment.run(environment.python.with_name("cudrv"), "demo", **path)
    has_gpu = environment.run("-c", "import cudrv; print(cudrv.device_count())").strip() != "0"
    example = "\n".join(blocks("README.md"))
    printed = environment.run(*([] if has_gpu else ["-m", "cudrv.sim"]), "-c", example, **path)
    if printed.splitlines() != promised(example):
        sys.exit(f"the README's example printed {printed!r}")
    print(f"Python {sys.version.split()[0]}, {way}: the demo and the README's example run")

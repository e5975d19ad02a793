"""The place of the compiled modules among the layers. import-linter holds the rest."""

import re
from pathlib import Path

import cudrv

PACKAGE = Path(cudrv.__file__).parent


def imported_parts(*patterns):
    paths = [path for pattern in patterns for path in PACKAGE.glob(pattern)]
    assert paths
    return {part for path in paths for part in re.findall(r"(?m)^\s*(?:from|c?import) cudrv\.?(\w*)", path.read_text())}


def test_compiled_modules_import_nothing_above_them():
    assert imported_parts("_hot/*.pyx", "_hot/*.pxd") <= {"_hot", "_api", "settings", "errors", "sizes"}


def test_nothing_below_them_or_in_the_simulator_imports_them():
    assert "_hot" not in imported_parts("_api/*.py", "settings.py", "errors.py", "sizes.py", "sim/**/*.py")

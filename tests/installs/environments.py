"""Building cudrv's distributions, and making environments for them."""

import os
import re
import shlex
import subprocess
import sys
import tomllib

from pages import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
UV = (sys.executable, "-m", "uv", "--quiet", "--no-config")
PIP = (sys.executable, "-m", "pip")
_NOT_INHERITED = ("PYTHONPATH", "VIRTUAL_ENV", "CUDRV_TOOLKIT", "PYTHON_GIL")


def attempt(*command, folder, **variables):
    environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    # These builds only show that the files are whole, and optimising them would take most of the time.
    environment |= {"CUDRV_CACHE_DIR": str(folder / "cache"), "CFLAGS": "-O0", **variables}
    return subprocess.run(list(map(str, command)), cwd=folder, env=environment, capture_output=True, text=True)


def run(*command, folder, **variables):
    result = attempt(*command, folder=folder, **variables)
    if result.returncode:
        sys.exit(f"{shlex.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def expect(pattern, text):
    if not re.search(pattern, text):
        sys.exit(f"expected {pattern!r} in:\n{text}")


def build(folder):
    """Return the sdist and the audited wheel. The wheel is built from the sdist, so it shows whether that is whole."""
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT, folder=folder)
    # auditwheel runs patchelf, which is installed beside it.
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    run(sys.executable, "-m", "auditwheel", "repair", "-w", "audited", *folder.glob("*.whl"), folder=folder, PATH=path)
    return next(folder.glob("*.tar.gz")), next(folder.glob("audited/*manylinux*.whl"))


def oldest(requirements):
    """Pin each requirement to the oldest version that it allows."""
    return [re.sub(r">=([\d.]+).*", r"==\1", each).replace(".*", ".0.0") for each in requirements]


class Environment:
    def __init__(self, folder, python=sys.executable):
        folder.mkdir()
        self.folder, self.python = folder, folder / "venv/bin/python"
        run(*UV, "venv", "--python", python, "venv", folder=folder)

    def install(self, *arguments):
        run(*UV, "pip", "install", "--python", self.python, *arguments, folder=self.folder)

    def pip(self, *arguments, **variables):
        run(*PIP, "--python", self.python, *arguments, "--no-compile", folder=self.folder, **variables)

    def run(self, *arguments, **variables):
        return run(self.python, *arguments, folder=self.folder, **variables)

    def attempt(self, *arguments, **variables):
        return attempt(self.python, *arguments, folder=self.folder, **variables)

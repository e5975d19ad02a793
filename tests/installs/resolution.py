"""Resolving each extra together with the libraries that users have. Only metadata is downloaded."""

import re

from installs.environments import PIP, ROOT, UV, run

_OLDEST_TORCH = (2, 6)
_OTHERS = {"cupy-cuda12x": "", "cupy-cuda13x": "", "jax": "[cuda12] [cuda13]"}
_TARGET = ("--python-version", "3.12", "--python-platform", "x86_64-manylinux_2_28")


def releases(package, folder):
    """Newest first."""
    listed = run(*PIP, "index", "versions", "--python-version", "3.12", package, folder=folder)
    return [each for each in re.search("Available versions: (.*)", listed)[1].split(", ") if "+" not in each]


def check(folder):
    folder.mkdir()
    torches = [each for each in releases("torch", folder) if tuple(map(int, each.split(".")[:2])) >= _OLDEST_TORCH]
    hosts = [f"torch=={release}" for release in torches]
    for package, extras in _OTHERS.items():
        newest = releases(package, folder)[0]
        hosts += [f"{package}{extra}=={newest}" for extra in extras.split(" ")]
    for host in hosts:
        (folder / "host.in").write_text(host)
        for extra in ("cu12", "cu13"):
            sources = ROOT / "pyproject.toml", "host.in"
            run(*UV, "pip", "compile", *sources, "--extra", extra, *_TARGET, folder=folder)
        print(f"{host} resolves with cu12 and with cu13")

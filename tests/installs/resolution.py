"""Resolving each extra together with the libraries that users have. Only metadata is downloaded."""

import re

from installs.environments import PIP, ROOT, UV, run

_OLDEST_TORCH = (2, 6)
_OTHERS = ("cupy-cuda12x", "cupy-cuda13x", "jax[cuda12]", "jax[cuda13]")
_TARGET = ("--python-version", "3.12", "--python-platform", "x86_64-manylinux_2_28")


def releases(package, folder):
    """Newest first."""
    listed = run(*PIP, "index", "versions", "--python-version", "3.12", package, folder=folder)
    return [each for each in re.search("Available versions: (.*)", listed)[1].split(", ") if "+" not in each]


def resolved(requirement, *more, folder):
    (folder / "host.in").write_text(requirement)
    run(*UV, "pip", "compile", "host.in", *more, *_TARGET, "-o", output := folder / "pins.txt", folder=folder)
    pins = output.read_text()
    # uv would prefer these versions the next time.
    output.unlink()
    return pins


def newest(requirement, folder):
    """Pin a requirement to the release that it gets when it is alone."""
    name = requirement.partition("[")[0]
    return requirement + re.search(rf"(?m)^{name}(==\S+)", resolved(requirement, folder=folder))[1]


def check(folder):
    folder.mkdir()
    torches = [each for each in releases("torch", folder) if tuple(map(int, each.split(".")[:2])) >= _OLDEST_TORCH]
    for host in [*(newest(each, folder) for each in _OTHERS), *(f"torch=={release}" for release in torches)]:
        for extra in ("cu12", "cu13"):
            resolved(host, ROOT / "pyproject.toml", "--extra", extra, folder=folder)
        print(f"{host} resolves with cu12 and with cu13")

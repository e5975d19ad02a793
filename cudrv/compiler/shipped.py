"""The sources of `kernels_cu/`."""

import functools
import os
import re

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_INSTALLED = os.path.join(_PACKAGE, "kernels_cu")
# In a checkout it is beside the package.
FOLDER = _INSTALLED if os.path.isdir(_INSTALLED) else os.path.join(os.path.dirname(_PACKAGE), "kernels_cu")
STANDARD_HEADERS = os.path.join(FOLDER, "std")
PUBLIC_HEADERS = os.path.join(FOLDER, "include")


@functools.cache
def shipped_source(name: str) -> bytes:
    with open(os.path.join(FOLDER, name), "rb") as file:
        return file.read()


def shipped_headers(name: str) -> dict[str, bytes]:
    """The files beside it that a source includes, at any depth."""
    headers: dict[str, bytes] = {}
    for header in map(bytes.decode, re.findall(rb'(?m)^#include "(.+)"', shipped_source(name))):
        headers |= {header: shipped_source(header), **shipped_headers(header)}
    return headers

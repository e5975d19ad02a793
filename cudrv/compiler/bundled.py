"""The sources of `kernels_cu/`."""

import functools
import os
import re
from collections.abc import Sequence

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_INSTALLED = os.path.join(_PACKAGE, "kernels_cu")
# In a checkout it is beside the package.
FOLDER = _INSTALLED if os.path.isdir(_INSTALLED) else os.path.join(os.path.dirname(_PACKAGE), "kernels_cu")
STANDARD_HEADERS = os.path.join(FOLDER, "std")
PUBLIC_HEADERS = os.path.join(FOLDER, "include")
MACRO = "__CUDRV_BUNDLED__"
"""Defined for these sources. Their structs are given as bytes, so no second compilation reads their fields."""


def header_folders(toolkit: Sequence[str]) -> list[str]:
    """Return the folders of cudrv's and NVIDIA's headers, in the order in which NVRTC searches them."""
    return [STANDARD_HEADERS, *toolkit, PUBLIC_HEADERS]


def include_name(header: str) -> str:
    """Return what follows #include for a library's header. A stand-in goes by its path, so that nothing replaces it."""
    path = os.path.join(STANDARD_HEADERS, header)
    # These go on to NVIDIA's by #include_next, which needs them to have been found by a search.
    is_wrapper = header.startswith(("cuda_pipeline", "cuda_awbarrier"))
    return f'"{os.fsencode(path).decode("latin-1")}"' if os.path.isfile(path) and not is_wrapper else f"<{header}>"


@functools.cache
def bundled_source(name: str) -> bytes:
    with open(os.path.join(FOLDER, name), "rb") as file:
        return file.read()


def bundled_headers(name: str) -> dict[str, bytes]:
    """The files beside it that a source includes, at any depth."""
    headers: dict[str, bytes] = {}
    for header in map(bytes.decode, re.findall(rb'(?m)^#include "(.+)"', bundled_source(name))):
        headers |= {header: bundled_source(header), **bundled_headers(header)}
    return headers

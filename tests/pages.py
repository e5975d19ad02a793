"""The examples in the manual's pages."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def blocks(page, fence="python"):
    return re.findall(rf"```{fence}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def promised(code):
    """The lines that its comments say it prints."""
    return re.findall(r"(?m)^ *print\(.*  # (.*)", code)

"""Taking back memory that cudrv and another library have shared."""

from cudrv._hot.loans import settle_exports
from cudrv._hot.selection import ContextCore
from cudrv.driver.capture import release_destroyed


def settle(context: ContextCore, *, everything: bool) -> None:
    """Free what dropped exports and other libraries' destroyed graphs have held. It does not wait for the GPU."""
    release_destroyed()
    settle_exports(context, everything)

"""Noticing that PyTorch is tracing. A tracer sees only its operators, so its program would lack a plain launch."""

import sys

from cudrv.bindings import libraries

# c10::impl::tls_is_dispatch_key_included(DispatchKey).
_IS_INCLUDED = "_ZN3c104impl28tls_is_dispatch_key_includedENS_11DispatchKeyE"


def is_tracing() -> bool:
    """Return True under `torch.jit.trace` or `make_fx`, except in the body of an operator."""
    core = sys.modules["torch"]._C
    proxy = core._TorchDispatchModeKey.PROXY
    return bool(
        core._get_tracing_state() is not None
        or core._get_dispatch_mode(proxy) is not None
        or (
            core._dispatch_tls_is_dispatch_key_included(core.DispatchKey.PreDispatch)
            and not core._dispatch_tls_is_dispatch_key_excluded(core.DispatchKey.PreDispatch)
            and sys.modules["torch"]._ops._get_dispatch_mode_pre_dispatch(proxy) is not None
        )
    )


def quick_test() -> tuple[int, list[int]] | None:
    """Return a C function and three dispatch keys. Unless it gives true for one of them, this thread is not tracing.

    `is_tracing` would cost a tenth of a launch.
    """
    try:
        keys = [int(sys.modules["torch"]._C._parse_dispatch_key(name)) for name in ("Tracer", "Python", "PreDispatch")]
        return libraries.address_in_loaded("libc10.so", _IS_INCLUDED), keys
    except (AttributeError, KeyError, OSError, TypeError):
        return None

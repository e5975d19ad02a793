"""The per-call paths, compiled. They run no Python bytecode when all is well.

Shared state here is guarded by the GIL: a stretch of code that neither releases it nor calls into Python is atomic.
"""

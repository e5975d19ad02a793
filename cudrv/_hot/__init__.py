"""The per-call paths, compiled. They run no Python bytecode when all is well.

Shared state here is guarded by the GIL: a stretch of code that neither releases it nor calls into Python is atomic.

The driver's own code pushes ours out of the CPU's caches between launches, so a launch pays for every line of code
that it touches. The usual case of each step is therefore an inline function in a .pxd file, which calls into its
module for the rest.
"""

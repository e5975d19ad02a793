"""Choosing the fastest of a kernel's variants: `tune`."""

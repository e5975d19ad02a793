"""What users hold: contexts, leases, modules, kernels and arrays."""

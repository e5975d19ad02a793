"""Where the GPU's time goes: `profile` and `annotate`."""

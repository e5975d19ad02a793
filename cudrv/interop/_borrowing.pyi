"""It has only functions for compiled code."""

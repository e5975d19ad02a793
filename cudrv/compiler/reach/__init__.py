"""How far a kernel reaches through each of its pointers, derived from its PTX."""

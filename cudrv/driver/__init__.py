"""Owning wrappers of the driver's raw handles, and the gate through which they are released."""

"""An interpreter for PTX that holds each register as a NumPy array over threads."""

"""Choosing the device, compiling and launching kernels, and random draws."""

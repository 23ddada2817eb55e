"""MLPs, Adam and replay sampling as numba kernels that work in the torch tensors' own memory.

Nothing here knows an algorithm. Arrays have the batch last.
"""

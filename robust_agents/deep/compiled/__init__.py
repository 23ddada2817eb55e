"""The RFL-TV update as numba kernels that work in the torch tensors' own memory.

`deep/update.py` is the readable twin, and the tests hold the two together. Arrays here have the
batch last. A leading axis counts candidates: one, except in `OptimisticRFLTV`.
"""

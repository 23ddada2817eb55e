"""`RFLTV` and `OptimisticRFLTV`.

`update.py` is the readable update. `kernels.py` is its compiled twin, and the tests hold the two
together. A leading axis there counts candidates: one, except in `OptimisticRFLTV`.
"""

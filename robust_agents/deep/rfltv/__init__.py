"""`RFLTV` and `OptimisticRFLTV`.

`update.py` is the readable update. `kernels.py` is its compiled twin, and the tests hold the two
together. A leading axis there counts candidates: one, except in `OptimisticRFLTV`.
"""

from robust_gym._lazy import lazy_getattr

__getattr__ = lazy_getattr(__name__, {"RFLTV": "agent"})  # the name in format 1 zips

"""Environments whose dynamics shift, exact worst-case solvers and robustness reports.

Importing the package registers its ids with Gymnasium.
"""

from typing import TYPE_CHECKING

from robust_gym import envs
from robust_gym._lazy import lazy_getattr
from robust_gym.discretize import Discretize
from robust_gym.history import History
from robust_gym.parameters.fitted import Fitted
from robust_gym.parameters.param import Param
from robust_gym.parameters.ranges_file import load_ranges
from robust_gym.perturbations.access import get_params, set_params, set_params_now
from robust_gym.perturbations.randomization import DomainRandomization
from robust_gym.perturbations.ranges import usual_ranges
from robust_gym.perturbations.wrappers import Perturb

if TYPE_CHECKING:
    from robust_gym.analysis.audit import audit
    from robust_gym.analysis.certificate import certify
    from robust_gym.analysis.compare import compare
    from robust_gym.analysis.failure import find_failure
    from robust_gym.analysis.result import read_audit
    from robust_gym.analysis.sensitivity import sensitivity
    from robust_gym.calibration.calibrate import calibrate
    from robust_gym.calibration.excitation import excite
    from robust_gym.evaluation.recording import record
    from robust_gym.evaluation.replay import replay
    from robust_gym.evaluation.report import Report
    from robust_gym.evaluation.sweep import sweep
    from robust_gym.policies.files import load_policy
    from robust_gym.uncertainty.sets import Uncertainty
else:
    __getattr__ = lazy_getattr(
        __name__,
        {
            "audit": "analysis.audit",
            "calibrate": "calibration.calibrate",
            "certify": "analysis.certificate",
            "compare": "analysis.compare",
            "excite": "calibration.excitation",
            "find_failure": "analysis.failure",
            "read_audit": "analysis.result",
            "replay": "evaluation.replay",
            "sensitivity": "analysis.sensitivity",
            "Report": "evaluation.report",
            "record": "evaluation.recording",
            "sweep": "evaluation.sweep",
            "load_policy": "policies.files",
            "Uncertainty": "uncertainty.sets",
            "robots": "robots",
            "tabular": "tabular",
        },
    )

__version__ = "0.1.0"
__all__ = [
    "Discretize",
    "DomainRandomization",
    "Fitted",
    "History",
    "Param",
    "Perturb",
    "Report",
    "Uncertainty",
    "audit",
    "calibrate",
    "certify",
    "compare",
    "excite",
    "find_failure",
    "get_params",
    "load_policy",
    "load_ranges",
    "read_audit",
    "record",
    "replay",
    "sensitivity",
    "set_params",
    "set_params_now",
    "sweep",
    "usual_ranges",
]

envs.register()

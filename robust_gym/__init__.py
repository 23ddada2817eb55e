"""Environments whose dynamics shift, exact worst-case solvers and robustness reports.

Importing the package registers its ids with Gymnasium.
"""

from typing import TYPE_CHECKING

from robust_gym import envs
from robust_gym.core.imports import lazy_getattr
from robust_gym.discretize import Discretize
from robust_gym.history import History
from robust_gym.parameters.param import Param
from robust_gym.parameters.ranges_file import Fitted, load_ranges
from robust_gym.perturbations.access import get_params, set_params, set_params_now
from robust_gym.perturbations.randomization import DomainRandomization
from robust_gym.perturbations.ranges import usual_ranges
from robust_gym.perturbations.wrappers import Perturb

if TYPE_CHECKING:
    from robust_gym.analysis.audit.result import read_audit
    from robust_gym.analysis.audit.run import audit
    from robust_gym.analysis.compare.run import compare
    from robust_gym.analysis.limits.certificate import certify
    from robust_gym.analysis.methods.failure import find_failure
    from robust_gym.analysis.methods.sensitivity import sensitivity
    from robust_gym.calibration.calibrate import calibrate
    from robust_gym.calibration.excitation import excite
    from robust_gym.evaluation.play.replay import record, replay
    from robust_gym.evaluation.play.sweep import sweep
    from robust_gym.evaluation.report.report import Report
    from robust_gym.policies.files import load_policy
    from robust_gym.uncertainty.sets import Uncertainty
else:
    __getattr__ = lazy_getattr(
        __name__,
        {
            "audit": "analysis.audit.run",
            "calibrate": "calibration.calibrate",
            "certify": "analysis.limits.certificate",
            "compare": "analysis.compare.run",
            "excite": "calibration.excitation",
            "find_failure": "analysis.methods.failure",
            "read_audit": "analysis.audit.result",
            "replay": "evaluation.play.replay",
            "sensitivity": "analysis.methods.sensitivity",
            "Report": "evaluation.report.report",
            "record": "evaluation.play.replay",
            "sweep": "evaluation.play.sweep",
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

"""What a calibration found."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from robust_gym.calibration.fit.confusions import Confusion
from robust_gym.calibration.fit.stories import Estimate
from robust_gym.calibration.fixed_base import FixedBaseModel
from robust_gym.calibration.logs.windows import rms_by_joint
from robust_gym.calibration.report.fitted_model import fitted_xml, is_in_a_model
from robust_gym.calibration.report.traces import JointTraces, Replayed, joint_traces
from robust_gym.core.files import PathLike, write_text
from robust_gym.core.run_folder import writing
from robust_gym.parameters.spans import Fitted
from robust_gym.robots.io.model_files import files_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A machine's parameters, fitted to its log. `print(fit)` tells it in words.

    Attributes:
        params (dict[str, float]): The fitted values, to pass to `sweep` or `replay` as a world.
        stand: The machine's model, with its base held still.
        estimates: Each parameter's row of `table`, with its `unit`.
        joints: The joints that the log has.
        missing: The model's joints that the log lacks. They were held still.
        windows: The log, beside the model before and after.
        confusions: Why some parameters are not determined, and what widens the others' ranges.
        problem: Why the whole fit is not to be trusted, if so. Nothing is then determined.
        notes: What else the log shows, such as a tilted stand. `params` does not hold it.
    """

    stand: FixedBaseModel
    estimates: tuple[Estimate, ...]
    joints: tuple[str, ...]
    missing: tuple[str, ...]
    windows: tuple[Replayed, ...]
    confusions: tuple[Confusion, ...] = ()
    problem: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def table(self) -> pd.DataFrame:
        """The columns are `parameter`, `nominal`, `value`, `low`, `high` and `determined`."""
        return pd.DataFrame([asdict(one) for one in self.estimates]).drop(columns="unit")

    @property
    def params(self) -> dict[str, float]:
        return {one.parameter: one.value for one in self.estimates}

    @property
    def ranges(self) -> dict[str, Fitted]:
        """The 95% ranges. An analysis that gets them takes `params` as its nominal world."""
        return {one.parameter: Fitted(one.low, one.high, one.value) for one in self.estimates}

    @property
    def errors(self) -> pd.DataFrame:
        """Each joint's RMS error `before` and `after`, rad, on the windows that were held out."""
        unseen = [window for window in self.windows if window.held_out]
        before = np.concatenate([window.before - window.logged for window in unseen])
        after = np.concatenate([window.after - window.logged for window in unseen])
        errors = {"before": rms_by_joint(before), "after": rms_by_joint(after)}
        return pd.DataFrame(errors, pd.Index(self.joints, name="joint"))

    @property
    def traces(self) -> list[JointTraces]:
        """What the page and `plot` draw."""
        is_hinge = dict(zip(self.stand.joints, self.stand.is_hinge, strict=True))
        units = {joint: "rad" if is_hinge[joint] else "m" for joint in self.joints}
        return joint_traces(self.windows, units, is_fitted=not self.problem)

    @property
    def error_before(self) -> float:
        """rad, RMS, on the windows that were held out."""
        return float(np.sqrt(np.mean(self.errors["before"] ** 2)))

    @property
    def error_after(self) -> float:
        """As `error_before`, with `params` and any tilt or gravity compensation that was found."""
        return float(np.sqrt(np.mean(self.errors["after"] ** 2)))

    @property
    def unsaved(self) -> dict[str, float]:
        """The fitted values that a model's file cannot hold: the latency, gains and limits."""
        shifted = (one for one in self.estimates if one.value != one.nominal)
        return {one.parameter: one.value for one in shifted if not is_in_a_model(one.parameter)}

    @property
    def sentences(self) -> list[str]:
        """What the user should know, with the most important first."""
        before, after = 1000 * self.error_before, 1000 * self.error_after
        known = [one.parameter for one in self.estimates if one.determined]
        said = [
            self.problem
            or f"On stretches that the fit never saw, the model's error goes from {before:.1f} to "
            f"{after:.1f} mrad. The log determines {len(known)} of {len(self.estimates)} "
            "parameters."
        ]
        if self.missing:
            said.append(f"The log lacks {', '.join(self.missing)}, which the fit held still.")
        said += self.notes
        said += [confusion.sentence for confusion in self.confusions]
        if len(known) < len(self.estimates):
            said.append(
                "What is not determined keeps its nominal value, unless it is stuck at a bound. "
                "Its range is the usual one, and wider where the log points past that."
            )
        if "mass_scale" in known:
            said.append(
                "mass_scale was measured on the links that move. It scales the base too, whose "
                "mass a log on a stand cannot show."
            )
        if known:
            values = ", ".join(f"{name} = {value:g}" for name, value in self.unsaved.items())
            lost = f", so only the ranges and params have {values}" if values else ""
            said.append(f"A saved model holds neither the servos' gains nor a latency{lost}.")
        return said

    def to_dict(self) -> dict[str, object]:
        """All but the windows, ready for JSON."""
        return {
            "format_version": FORMAT_VERSION,
            "model": self.stand.name,
            "problem": self.problem,
            "error_before": self.error_before,
            "error_after": self.error_after,
            "parameters": [asdict(one) for one in self.estimates],
            "joints": list(self.joints),
            "missing": list(self.missing),
            "sentences": self.sentences,
        }

    def to_xml(self, folder: PathLike) -> str:
        """The text that `save` would write to a file in `folder`."""
        if self.problem:
            raise ValueError(f"There is no fitted model to save. {self.problem}")
        return fitted_xml(self.stand, self.params, Path(folder).expanduser().resolve())

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the user's model as MJCF, with all the fitted values but those in `unsaved`."""
        path = Path(path).expanduser()
        if path.suffix.lower() != ".xml":
            raise ValueError(f"path must end in .xml, got {str(path)!r}")
        text = self.to_xml(path.parent)
        with writing(path, overwrite, inputs=files_of(self.stand.path)) as draft:
            write_text(draft, text)

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw each joint's log against the model before and after, and save that to `path`."""
        from robust_gym.calibration.report import plots
        from robust_gym.evaluation.report.plots import save

        return save(plots.draw(self.traces), path)

    def __str__(self) -> str:
        first, *others = self.sentences
        table = self.table.to_string(index=False, float_format="{:.4g}".format)
        return "\n".join([first, "", table, "", *others]).rstrip()

    __repr__ = __str__

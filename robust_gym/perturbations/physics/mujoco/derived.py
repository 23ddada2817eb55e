"""The constants that MuJoCo derives from a model's masses when it compiles it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mujoco
import numpy as np

FROM_THE_MASSES = (
    *("body_subtreemass", "body_invweight0", "dof_invweight0", "dof_M0"),
    *("tendon_invweight0", "flexedge_invweight0", "cam_poscom0", "light_poscom0"),
)


class Derived:
    """Keeps them in step with the masses, and never touches the live state."""

    def __init__(self) -> None:
        self._scratch: mujoco.MjData | None = None
        self._unshifted: dict[str, Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (), {"_unshifted": self._unshifted}  # a copy may have another model

    def update(self, model: mujoco.MjModel) -> None:
        """Follow a change of the masses."""
        if not model.neq:
            self._set_constants(model)
            return
        equalities = model.eq_data.copy()  # MuJoCo would write over a weld's hand-set pose
        self._set_constants(model)
        model.eq_data[:] = equalities

    @contextmanager
    def following(self, model: mujoco.MjModel) -> Iterator[None]:
        """Around any edit. An equality follows the bodies' new places unless it was set by hand."""
        before, by_hand = model.eq_data.copy(), np.zeros(model.neq, bool)
        if model.neq:
            self._set_constants(model)
            by_hand = ~np.isclose(model.eq_data, before, rtol=0, atol=1e-12).all(axis=1)
            model.eq_data[:] = before
        yield
        edited = model.eq_data.copy()
        by_hand |= (edited != before).any(axis=1)
        self._set_constants(model)
        model.eq_data[by_hand] = edited[by_hand]

    def _set_constants(self, model: mujoco.MjModel) -> None:
        if self._scratch is None or self._scratch.model is not model:
            self._scratch = mujoco.MjData(model)  # which takes far longer than what follows
        # A muscle's default strength follows from `acc0`, and the camera from the extent.
        strengths, stat = model.actuator_acc0.copy(), model.stat
        view = stat.extent, stat.meansize, stat.center.copy()
        try:
            mujoco.mj_setConst(model, self._scratch)
        except mujoco.FatalError as error:
            raise ValueError(f"MuJoCo cannot follow an edit of its model: {error}") from error
        model.actuator_acc0[:] = strengths
        stat.extent, stat.meansize, stat.center = view

    def remember(self, model: mujoco.MjModel, masses: np.ndarray) -> None:
        """Note them before the nominal `masses` are first scaled."""
        if self._unshifted is None:
            names = "body_inertia", *FROM_THE_MASSES
            self._unshifted = {name: getattr(model, name).copy() for name in names}
            self._unshifted["body_mass"] = masses.copy()
            self._unshifted["meaninertia"] = model.stat.meaninertia

    def restore(self, model: mujoco.MjModel) -> None:
        """With the masses back, make the model as it was to the last bit, unless it was edited."""
        before, self._unshifted = self._unshifted, None
        if before is None:
            return
        self.update(model)
        if all(np.array_equal(getattr(model, k), before[k]) for k in ("body_mass", "body_inertia")):
            for name in FROM_THE_MASSES:
                getattr(model, name)[:] = before[name]
            model.stat.meaninertia = before["meaninertia"]

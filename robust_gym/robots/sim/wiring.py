"""What each input of a policy reads, and what each output drives."""

from collections.abc import Iterable, Sequence

import numpy as np
from gymnasium import spaces

from robust_gym.core.checks import check_choice
from robust_gym.policies.actor import Interface
from robust_gym.robots.io.description import Ends, Inputs
from robust_gym.robots.model.compiled import one_for_each
from robust_gym.robots.sim import terms
from robust_gym.robots.sim.encoder import ENCODER, open_encoder
from robust_gym.robots.sim.sensors import Readings
from robust_gym.robots.tasks.task import Task

WIDEST_ACTIONS = -100.0, 100.0  # the Box where there is no `action.clip`, as legged_gym has it
UNLIMITED = -np.inf, np.inf
USUAL_SCALE_RAD = 0.25  # of a position drive


class Wiring:
    """It has no state. A frame is one reading of every term; a history is the last few frames.

    Attributes:
        task: What the policy is wired for.
        terms: In the policy's order, and then those that only its encoder sees.
        inputs: In the policy's order, each term's place and how many steps old that reading is.
        noise: The usual noise on each number of a frame that does not come with its own.
        depth: Frames in a history.
        offset: `(outputs,)`. A target is `offset + action_scale * action`.
        first_targets: `(servos,)`, those that are held until the first action arrives.
        as_angle: `(outputs,)`, the radians that a unit of each target counts as, in its shaking.
        interface: What the policy sees and does.
    """

    def __init__(self, task: Task) -> None:
        self.task, compiled = task, task.compiled
        self._compiled, self._settings = compiled, compiled.description.observation
        self._names, self._encoder = self._settings.all_terms, open_encoder(self._settings)
        self.terms = [
            self._encoder.term if name == ENCODER and self._encoder else terms.make_term(name, task)
            for name in self._names
        ]
        if self._settings.scan and "height_scan" not in self._names:
            terms.height_scan(compiled)  # a user's own term may read it, if it is a valid one
        self._widths = [len(term.labels) for term in self.terms]
        self.noise = np.repeat([term.noise for term in self.terms], self._widths)
        self._wire_scales()
        self._wire_history()
        self._wire_actions()
        ends = self._for_driven("clip", compiled.description.action.clip or WIDEST_ACTIONS)
        self.interface = Interface(
            spaces.Box(-np.inf, np.inf, self._order.shape, np.float32),
            spaces.Box(*ends.astype(np.float32)),
            layout=self._layout(),
        )

    def _check_keys(self, table: str, keys: Iterable[str]) -> None:
        known = [name for name in self._names if name != ENCODER]
        for key in keys:
            check_choice(f"term in observation.{table}", key, known)

    def _wire_scales(self) -> None:
        settings = self._settings
        self._check_keys("scale", settings.scale)
        self._check_keys("clip", settings.clip)
        self._check_keys("joints", settings.joints)
        for key in settings.joints:
            of_joints = (make.__name__ for make in terms.OF_THE_JOINTS)
            check_choice("term in observation.joints", key, of_joints)
        scales = [
            one_for_each(f"observation.scale.{name}", settings.scale.get(name, 1), width, "numbers")
            for name, width in zip(self._names, self._widths, strict=True)
        ]
        self._scale = np.concatenate(scales)
        ends = [settings.clip.get(name, UNLIMITED) for name in self._names]
        self._low, self._high = np.repeat(ends, self._widths, axis=0).T

    def _wire_history(self) -> None:
        """`_order` picks the policy's inputs out of a flat history, whose oldest frame is first."""
        encoder = self._settings.encoder
        self.inputs = self._readings(self._settings)
        encoded = self._readings(encoder) if encoder else []
        self.depth = 1 + max(age for _, age in [*self.inputs, *encoded])
        places = np.arange(self.depth * len(self.noise)).reshape(self.depth, -1)
        by_term = np.split(places[::-1], np.cumsum(self._widths)[:-1], axis=1)
        self._order = np.concatenate([by_term[term][age] for term, age in self.inputs])
        if self._encoder:
            takes = np.concatenate([by_term[term][age] for term, age in encoded])
            gives = np.isin(self._order, by_term[self._names.index(ENCODER)])
            self._encoder.wire(takes, gives)

    def _readings(self, network: Inputs) -> list[tuple[int, int]]:
        """As `inputs`, for the policy or its encoder."""
        history, own = network.history, [name for name in network.terms if name != ENCODER]
        if isinstance(history, int):
            history = dict.fromkeys(own, history)
        for key in history:
            check_choice("term in observation.history", key, own)
        ages = sorted(range(max(history.values(), default=1)), reverse=not network.newest_first)
        readings = []
        for place, name in enumerate(network.terms):
            term = place if network is self._settings else self._names.index(name)
            readings += [(term, age) for age in ages if age < history.get(name, 1)]
        if network.layout == "step":
            readings.sort(key=lambda reading: ages.index(reading[1]))
        return readings

    def _wire_actions(self) -> None:
        compiled, action = self._compiled, self._compiled.description.action
        scale = one_for_each("action.scale", action.scale, len(compiled.joints), "joints")
        self.action_scale = scale[compiled.driven]
        servos, driven = compiled.servos, compiled.driven
        offset = compiled.for_each_joint("offset", action.offset)
        self.offset = (servos.rest if offset is None else offset)[driven]
        per_action = USUAL_SCALE_RAD / np.where(self.action_scale, abs(self.action_scale), 1)
        self.as_angle = np.where(servos.is_positional[driven], 1.0, per_action)
        self._smoothing = 0.0 if action.smoothing_dt else action.smoothing
        self._action_ends = self._for_driven("clip", action.clip or UNLIMITED)
        ends = self._for_driven("target_clip", action.target_clip or UNLIMITED)
        self._adding = np.flatnonzero(servos.drives[driven] == "increment")
        if (self.offset != servos.rest[driven])[self._adding].any():
            raise ValueError('action.offset does not go with the drive "increment"')
        self.first_targets, is_own = servos.rest.copy(), servos.drives[driven] == "actuator"
        self.first_targets[np.asarray(driven)[is_own]] = self.offset[is_own]
        for output in self._adding:  # or its target could run away beyond the joint's range
            joint = compiled.model.joint(compiled.joints[driven[output]])
            if joint.limited[0] and not action.target_clip:
                ends[:, output] = joint.range
        self._lowest, self._highest = ends

    def _for_driven(self, key: str, ends: Ends | Sequence[Ends]) -> np.ndarray:
        """`(2, driven joints)`: the lows and the highs, from one pair or a pair for each joint."""
        compiled, sides = self._compiled, np.reshape(ends, (-1, 2)).T
        each = [
            one_for_each(f"action.{key}", side, len(compiled.joints), "joints") for side in sides
        ]
        return np.array(each)[:, compiled.driven]

    def _layout(self) -> str:
        lengths = np.bincount([term for term, _ in self.inputs])
        sizes = zip(self._settings.terms, self._widths, lengths, strict=False)
        listed = (f"{name} {width}{f' x {n}' if n > 1 else ''}" for name, width, n in sizes)
        return f"Its terms are {', '.join(listed)}; it drives {len(self._compiled.driven)} joints."

    def frame(self, now: Readings, noise: np.ndarray | float = 0.0) -> np.ndarray:
        """`(lanes, numbers)`. Noise comes before any scale or clip, as it does from a sensor."""
        frame = np.concatenate([term.read(now) for term in self.terms], axis=1) + noise
        if not self._settings.clip:
            return frame * self._scale
        if self._settings.scale_first:
            return np.clip(frame * self._scale, self._low, self._high)
        return np.clip(frame, self._low, self._high) * self._scale

    def first_history(self, frame: np.ndarray) -> np.ndarray:
        """`(lanes, depth, numbers)`, at the start of an episode."""
        history = np.repeat(frame[:, None], self.depth, axis=1)
        if self._settings.fill == "zeros":
            history[:, :-1] = 0
        return history

    def observations(self, history: np.ndarray) -> np.ndarray:
        flat = history.reshape(len(history), -1)
        observations = flat.take(self._order, axis=1)
        if self._encoder:
            self._encoder.fill(observations, flat)
        return observations

    def clipped(self, actions: np.ndarray) -> np.ndarray:
        is_free = self._compiled.description.action.clip is None
        return actions if is_free else np.clip(actions, *self._action_ends)

    def targets(self, actions: np.ndarray, last: np.ndarray | None = None) -> np.ndarray:
        """`(lanes, servos)`, after the `last` ones. A joint that is not driven stays at rest."""
        targets, driven = (
            np.tile(self._compiled.servos.rest, (len(actions), 1)),
            self._compiled.driven,
        )
        last = targets if last is None else last
        wanted = self.offset + self.action_scale * actions
        if len(self._adding):
            wanted[:, self._adding] += (last[:, driven] - self.offset)[:, self._adding]
        wanted = np.minimum(np.maximum(wanted, self._lowest), self._highest)
        if self._smoothing:
            wanted += self._smoothing * (last[:, driven] - wanted)
        targets[:, driven] = wanted
        return targets

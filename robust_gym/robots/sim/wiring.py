"""What each input of a policy reads, and what each output drives."""

from collections.abc import Iterable, Sequence

import numpy as np
from gymnasium import spaces

from robust_gym.core.checks import check_choice
from robust_gym.policies.actor import Interface
from robust_gym.robots.io.description import Ends
from robust_gym.robots.model.compiled import one_for_each
from robust_gym.robots.sim import terms
from robust_gym.robots.sim.sensors import Readings
from robust_gym.robots.tasks.task import Task

WIDEST_ACTIONS = -100.0, 100.0  # the Box where there is no `action.clip`, as legged_gym has it
UNLIMITED = -np.inf, np.inf


class Wiring:
    """It has no state. A frame is one reading of every term; a history is the last few frames.

    Attributes:
        task: What the policy is wired for.
        terms: In the policy's order.
        noise: The usual noise on each number of a frame that does not come with its own.
        depth: Frames in a history.
        offset: rad, `(outputs,)`. A target is `offset + action_scale * action`.
        interface: What the policy sees and does.
    """

    def __init__(self, task: Task) -> None:
        self.task, compiled = task, task.compiled
        self._compiled, self._settings = compiled, compiled.description.observation
        self.terms = [terms.make_term(name, task) for name in self._settings.terms]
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
        for key in keys:
            check_choice(f"term in observation.{table}", key, self._settings.terms)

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
            for name, width in zip(settings.terms, self._widths, strict=True)
        ]
        self._scale = np.concatenate(scales)
        ends = [settings.clip.get(name, UNLIMITED) for name in settings.terms]
        self._low, self._high = np.repeat(ends, self._widths, axis=0).T

    def _wire_history(self) -> None:
        """`_order` picks the policy's inputs out of a flat history, whose oldest frame is first."""
        settings, history = self._settings, self._settings.history
        if isinstance(history, int):
            history = dict.fromkeys(settings.terms, history)
        self._check_keys("history", history)
        self._lengths = [history.get(name, 1) for name in settings.terms]
        self.depth = max(self._lengths)
        ages = sorted(range(self.depth), reverse=not settings.newest_first)
        self.inputs = [  # each term's place, and how many steps old that reading of it is
            (term, age) for term, length in enumerate(self._lengths) for age in ages if age < length
        ]
        if settings.layout == "step":
            self.inputs.sort(key=lambda reading: ages.index(reading[1]))
        places = np.arange(self.depth * len(self.noise)).reshape(self.depth, -1)
        by_term = np.split(places[::-1], np.cumsum(self._widths)[:-1], axis=1)
        self._order = np.concatenate([by_term[term][age] for term, age in self.inputs])

    def _wire_actions(self) -> None:
        compiled, action = self._compiled, self._compiled.description.action
        scale = one_for_each("action.scale", action.scale, len(compiled.joints), "joints")
        self.action_scale = scale[compiled.driven]
        offset = compiled.for_each_joint("offset", action.offset)
        self.offset = (compiled.servos.default if offset is None else offset)[compiled.driven]
        self._action_ends = self._for_driven("clip", action.clip or UNLIMITED)
        self._lowest, self._highest = self._for_driven(
            "target_clip", action.target_clip or UNLIMITED
        )

    def _for_driven(self, key: str, ends: Ends | Sequence[Ends]) -> np.ndarray:
        """`(2, driven joints)`: the lows and the highs, from one pair or a pair for each joint."""
        compiled, sides = self._compiled, np.reshape(ends, (-1, 2)).T
        each = [
            one_for_each(f"action.{key}", side, len(compiled.joints), "joints") for side in sides
        ]
        return np.array(each)[:, compiled.driven]

    def _layout(self) -> str:
        sizes = zip(self._settings.terms, self._widths, self._lengths, strict=True)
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
        return history.reshape(len(history), -1).take(self._order, axis=1)

    def clipped(self, actions: np.ndarray) -> np.ndarray:
        is_free = self._compiled.description.action.clip is None
        return actions if is_free else np.clip(actions, *self._action_ends)

    def targets(self, actions: np.ndarray) -> np.ndarray:
        """rad, `(lanes, servos)`. A joint that the policy does not drive is held at its default."""
        targets = np.tile(self._compiled.servos.default, (len(actions), 1))
        wanted = self.offset + self.action_scale * actions
        targets[:, self._compiled.driven] = np.minimum(
            np.maximum(wanted, self._lowest), self._highest
        )
        return targets

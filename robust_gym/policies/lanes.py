"""Running a network on many lanes, each with a memory of its own."""

from collections.abc import Sequence

import numpy as np

from robust_gym.policies.network import Network, NetworkError, State, refuse_random

PROBED_LANES, PROBED_STEPS = 32, 3
_ROUNDING = 1e-4  # of the largest output: how far a batch may differ from single calls
Inputs = Sequence[np.ndarray]  # a batch for each port


class InTurn:
    """One call for each lane, as on the machine itself. The memory has a part for each lane."""

    def __init__(self, network: Network) -> None:
        self._network = network

    def start(self, lanes: int) -> State:
        return (self._network.blank,) * lanes

    def step(self, inputs: Inputs, state: State, starts: np.ndarray) -> tuple[np.ndarray, State]:
        """An output for each lane, and the new memory. Lanes in `starts` forget first."""
        outputs, memories = [], []
        for lane, memory in enumerate(state):
            own = [batch[lane : lane + 1] for batch in inputs]
            output, memory = self._network.run(own, self._network.blank if starts[lane] else memory)
            outputs.append(output[0] if output.shape[:1] == (1,) else output)
            memories.append(memory)
        return np.array(outputs), tuple(memories)


class Together:
    """One call for all lanes, which lie along one axis of each part of the memory."""

    def __init__(self, network: Network, axes: tuple[int, ...]) -> None:
        self._network, self._parts = network, list(zip(network.blank, axes, strict=True))

    def start(self, lanes: int) -> State:
        return tuple(blank.repeat(lanes, axis) for blank, axis in self._parts)

    def step(self, inputs: Inputs, state: State, starts: np.ndarray) -> tuple[np.ndarray, State]:
        if state and starts.any():
            state = tuple(
                np.where(starts.reshape(-1, *[1] * (blank.ndim - axis - 1)), blank, part)
                for part, (blank, axis) in zip(state, self._parts, strict=True)
            )
        return self._network.run(inputs, state)


LaneRunner = InTurn | Together


def choose_lanes(network: Network, probes: Inputs) -> LaneRunner:
    """`Together`, if that agrees with single calls, and no lane's place or neighbours matter."""
    in_turn = InTurn(network)
    expected = _play(in_turn, probes)
    if not np.array_equal(_play(in_turn, probes, count=8), expected[:, :8], equal_nan=True):
        raise refuse_random(network.source)
    if network.lane_axes is None:
        return in_turn
    together = Together(network, network.lane_axes)
    try:
        found = _play(together, probes)
        alone = _play(together, probes, count=1)
        moved = _play(together, [np.roll(batch, 1, axis=0) for batch in probes])
    except (NetworkError, ValueError):  # a batch of 1 is written into it
        return in_turn
    is_right = (
        _is_close(found, expected)
        and _is_close(alone, expected[:, :1])
        and np.array_equal(moved, np.roll(found, 1, axis=1), equal_nan=True)
    )
    return together if is_right else in_turn


def _play(lanes: LaneRunner, probes: Inputs, count: int = PROBED_LANES) -> np.ndarray:
    """The first lanes' outputs, `(steps, count, ...)`. Each step passes the probes one lane on."""
    state, outputs = lanes.start(count), []
    for step in range(PROBED_STEPS):
        inputs = [np.roll(batch, step, axis=0)[:count] for batch in probes]
        output, state = lanes.step(inputs, state, np.full(count, step == 0))
        outputs.append(output)
    return np.array(outputs, float)


def _is_close(found: np.ndarray, expected: np.ndarray) -> bool:
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return found.shape == expected.shape and np.allclose(
        found, expected, rtol=0, atol=_ROUNDING * scale, equal_nan=True
    )

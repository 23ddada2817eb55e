"""A second network, which turns a history of readings into some of the policy's inputs."""

from pathlib import Path

import numpy as np
from gymnasium import spaces

from robust_gym.policies.actor import Interface
from robust_gym.policies.files import load_policy
from robust_gym.robots.io.description import Observation
from robust_gym.robots.sim.sensors import Term

ENCODER = "encoder"
# A network's last bits can depend on the size of its batch, so it always gets this many lanes.
WIDTH = 32


class EncoderNetwork:
    """Its `term` only keeps a place among the inputs, which `fill` fills."""

    def __init__(self, file: Path) -> None:
        self._network = load_policy(file)
        width = self._network.output_size
        if self._network.is_recurrent or width is None:
            raise ValueError(
                f"The encoder {file} must have no memory, and must state its output's size. "
                "Export it as ONNX, or together with the actor as one network."
            )
        labels = [str(number) for number in range(width)]
        self.term = Term(lambda now: np.zeros((len(now.seconds), width)), labels)

    def wire(self, takes: np.ndarray, gives: np.ndarray) -> None:
        """`takes` are places in a flat history, and `gives` flags those of the policy's inputs."""
        self._takes, self._gives = takes, gives
        seen, given = (spaces.Box(-np.inf, np.inf, (n,)) for n in (len(takes), int(gives.sum())))
        layout = "Its inputs are those of observation.encoder."
        self._network.fit(self._network.path.name, Interface(seen, given, layout=layout))
        self._memory = self._network.start(WIDTH, 0)

    def fill(self, observations: np.ndarray, flat_history: np.ndarray) -> None:
        for first in range(0, len(observations), WIDTH):
            some = flat_history[first : first + WIDTH, self._takes]
            padded = np.zeros((WIDTH, len(self._takes)), np.float32)
            padded[: len(some)] = some
            outputs, _ = self._network.act(padded, self._memory, np.zeros(WIDTH, bool))
            observations[first : first + WIDTH, self._gives] = np.asarray(outputs)[: len(some)]


def open_encoder(settings: Observation) -> EncoderNetwork | None:
    encoder = settings.encoder
    if settings.terms.count(ENCODER) != bool(encoder) or (encoder and ENCODER in encoder.terms):
        raise ValueError(
            "The table observation.encoder and the term encoder go together, and only the policy "
            "takes that term, once"
        )
    return EncoderNetwork(encoder.file) if encoder else None

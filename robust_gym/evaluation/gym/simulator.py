"""Plays trials in Gymnasium envs, one env for each episode, here or in worker processes."""

import uuid
import warnings
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import closing
from functools import cached_property, partial
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv
from joblib import Parallel, delayed

from robust_gym.core.layers import time_limit
from robust_gym.core.seeding import restoring, seeded_globals
from robust_gym.evaluation.gym import chunks
from robust_gym.evaluation.gym.envs import EnvMaker, EnvPool, GymSource
from robust_gym.evaluation.gym.episodes import Episode, Start, is_number, play_alone
from robust_gym.evaluation.gym.randomness import contents_of, find_randomness
from robust_gym.evaluation.simulator import (
    Clock,
    Finished,
    Options,
    Recording,
    Request,
    Retraining,
    Simulator,
    cannot_draw,
    open_cluster,
    shrunk,
)
from robust_gym.parameters.knobs import Values
from robust_gym.parameters.spans import Span
from robust_gym.perturbations.access import own_parameters
from robust_gym.perturbations.ranges import EnvParameters
from robust_gym.perturbations.shifter import Timing, shifters_of
from robust_gym.policies.actor import Actor, Interface, repeatable

USUAL_FPS = 25
MOST_TRACED = 512  # numbers of an observation or an action
EVENTS = ("push",)  # an episode may end before one happens


class GymSimulator(EnvParameters, Simulator):
    """Its `env` is one to check settings against, which plays no episode."""

    def __init__(self, source: GymSource, options: Options) -> None:
        self._options = options
        self._make = EnvMaker(source, options.max_episode_steps)
        with seeded_globals(0):  # which a constructor may seed
            super().__init__(self._make.probe())
        self.name = self._make.name
        has_masks = self.env.has_wrapper_attr("action_masks")
        self.interface = Interface(self.env.observation_space, self.env.action_space, has_masks)
        self.steps_per_second = float(self.env.metadata.get("render_fps") or USUAL_FPS)
        self.clock = _clock_of(self.env)
        self._id = uuid.uuid4().hex
        self._cluster = open_cluster(options)

    @cached_property
    def _pool(self) -> EnvPool:
        return EnvPool(self._make, find_randomness(self._make, self.env))

    def close(self) -> None:
        if "_pool" in vars(self):
            self._pool.close()
        if self._cluster:
            self._cluster.close()
        self.env.close()

    def play(self, requests: Sequence[Request]) -> Iterator[Finished]:
        options, randomness = self._options, self._pool.randomness
        if self._cluster and not randomness.runs_on:
            for place, request in enumerate(requests):
                unmanned = [each.without_actor() for each in chunks.split(place, request, options)]
                make = partial(self._remote_player, request.actor)
                for finished in self._cluster.map(request.actor, make, unmanned):
                    yield from finished
            return
        queue = [chunk for each in enumerate(requests) for chunk in chunks.split(*each, options)]
        if options.n_jobs == 1 or randomness.runs_on:
            with restoring(contents_of(self.env).generators):  # some belong to its class or module
                for chunk in queue:
                    yield from chunk.run(self._pool)
            return
        # Named, since inside a Dask worker the default backend is the cluster.
        workers = Parallel(options.n_jobs, "loky", return_as="generator_unordered", max_nbytes=None)
        calls = (
            delayed(chunks.run_in_worker)(chunk, self._make, randomness, self._id)
            for chunk in queue
        )
        for finished in workers(calls):
            yield from finished

    def _remote_player(self, actor: Actor) -> Callable[[chunks.Chunk], list[Finished]]:
        """A worker gets the actor and the env once, and then chunks that lack an actor."""
        make, actor = self._make.self_contained(), actor.portable()
        return partial(chunks.run_with, actor, make, self._pool.randomness, self._id)

    def watch(
        self,
        actor: Actor,
        params: Values,
        seed: int,
        frames: Container[int] | None = None,
        most_steps: int | None = None,
    ) -> Recording:
        steps: list[dict[str, float]] = []
        pictures: dict[int, np.ndarray] = {}

        def note(episode: Episode, action: Any) -> None:
            if episode.length:
                steps.append(_signals(episode, action, steps[-1]["return"] if steps else 0.0))
                episode.is_over |= episode.length == most_steps
            if frames is not None and (episode.is_over or episode.length in frames):
                pictures[episode.length] = shrunk(_render(episode.env))

        make = self._make if frames is None else self._make.drawing()
        with repeatable(actor), closing(EnvPool(make, self._pool.randomness)) as pool:
            episode = play_alone(actor, pool, Start(0, 0, params, seed), watch=note)
        return Recording(episode.row(self._options.info_keys), pd.DataFrame(steps), pictures)

    def steps_to_shift(self, name: str, params: Values) -> int:
        if robot := own_parameters(self.env):
            return robot.steps_to_shift(name, params)
        own = {key: params[key] for key in Timing._fields if key in params}
        onset, ramp = shifters_of(self.env)[-1].timing(own)
        return onset + max(ramp, 1)

    def may_be_idle(self, name: str) -> bool:
        if robot := own_parameters(self.env):
            return robot.may_be_idle(name)
        is_the_users = any(name in shifter.custom for shifter in shifters_of(self.env))
        return is_the_users or self.knobs.locate(name).whole in EVENTS

    def unreached(self, actor: Actor, spans: Sequence[Span]) -> dict[str, str]:
        robot = own_parameters(self.env)
        return robot.bypassed(spans) if robot else {}

    def retraining(self, spans: Sequence[Span]) -> Retraining:
        entries = "".join(f"    {span.name!r}: ({span.low}, {span.high}),\n" for span in spans)
        log = ", log=True" * any(span.in_logs for span in spans)  # as an analysis draws them
        call = f"env = robust_gym.DomainRandomization(env, ranges{log})"
        return Retraining({}, f"ranges = {{\n{entries}}}\n{call}")


def _clock_of(env: gym.Env) -> Clock | None:
    """Gymnasium's envs call the seconds in a step `dt`, and CartPole `tau`."""
    steps, core = time_limit(env), env.unwrapped
    dt = getattr(core, "tau" if isinstance(core, CartPoleEnv) else "dt", None)
    return Clock(steps, steps * float(dt)) if steps and isinstance(dt, Real) else None


def _signals(episode: Episode, action: Any, return_before: float) -> dict[str, float]:
    signals = {
        "step": episode.length,
        "reward": episode.total - return_before,
        "return": episode.total,
    }
    env = episode.env
    signals |= _numbered("observation", env.observation_space, episode.observation)
    signals |= _numbered("action", env.action_space, action)
    numbers = {str(k): np.asarray(v).item() for k, v in episode.info.items() if is_number(v)}
    return signals | {name: value for name, value in numbers.items() if name not in signals}


def _numbered(name: str, space: spaces.Space, value: Any) -> dict[str, float]:
    if isinstance(space, spaces.Discrete):
        return {name: int(value)}
    if not space.is_np_flattenable or spaces.flatdim(space) > MOST_TRACED:
        return {}
    numbers = np.asarray(spaces.flatten(space, value)).tolist()
    return {f"{name}_{index}": number for index, number in enumerate(numbers)}


def _render(env: gym.Env) -> np.ndarray:
    if env.render_mode != "rgb_array":
        raise OSError("env must render with render_mode='rgb_array' to be recorded")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="glfw")  # the error below says it better
            pixels = np.array(env.render())
    except Exception as error:  # each OpenGL backend has errors of its own, and so has each env
        if "gl" in f"{error!r}".lower():
            raise cannot_draw(error) from error
        cause = next(iter(str(error).splitlines()), type(error).__name__)
        raise OSError(f"env.render() failed: {cause}") from error
    if pixels.ndim != 3:
        raise OSError("env.render() returned no picture")
    return pixels

"""The one place where policies meet worlds. Sweeps, experiments and analyses all ask it."""

import uuid
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, Self

from joblib import Parallel, delayed
from tqdm.auto import tqdm

from robust_gym._checks import COUNT, check_jobs
from robust_gym.evaluation import jobs
from robust_gym.evaluation.envs import EnvMaker, EnvPool, EnvSource
from robust_gym.evaluation.episodes import Episode, Row, Start, play_alone
from robust_gym.evaluation.jobs import Finished, Job, Rules, Trial
from robust_gym.evaluation.policies import Run, list_runs
from robust_gym.parameters.knobs import Values

MAX_EPISODES = 20_000_000


class Evaluator:
    """Owns the envs, the seeds, the batches and the workers. Its arguments are `sweep`'s.

    Attributes:
        runs: The policies.
        probe: An env to check settings against, which plays no episode.
        played: How many episodes it has played.
    """

    def __init__(
        self,
        policies: Any,
        env: EnvSource,
        *,
        deterministic: bool = True,
        n_jobs: int = 1,
        info_keys: Iterable[str] = (),
        max_episode_steps: int | None = None,
        batch_size: int = 50,
    ) -> None:
        self.runs = list_runs(policies, bool(deterministic))
        self._n_jobs = check_jobs(n_jobs)
        self.rules = Rules(
            deterministic=bool(deterministic),
            info_keys=(info_keys,) if isinstance(info_keys, str) else tuple(info_keys),
            batch_size=COUNT.check("batch_size", batch_size),
        )
        if max_episode_steps is not None:
            max_episode_steps = COUNT.check("max_episode_steps", max_episode_steps)
        self.make_env = EnvMaker(env, max_episode_steps)
        self.probe = self.make_env.probe()
        self.played = 0
        self._pool, self._name = EnvPool(self.make_env), uuid.uuid4().hex
        self._bar = tqdm(disable=True)
        for run in self.runs:
            run.actor.check_fit(run.name, self.probe)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._bar.close()
        self._pool.close()
        self.probe.close()

    def settings(self) -> dict[str, Any]:
        """What a report records of it."""
        limit = {"max_episode_steps": self.make_env.max_episode_steps}
        return {"env": self.make_env.name, **limit, **self.rules._asdict()}

    def show_progress(self, label: str, episodes: int, done: int = 0) -> None:
        """Show a bar, with the time left, over the episodes to come."""
        self._bar = tqdm(desc=label, total=episodes, initial=done, unit="episode", smoothing=0.05)

    def note_progress(self, label: str, unspent: int = 0) -> None:
        """Name what is running, and take episodes that will not be played off the total."""
        if not self._bar.disable:
            self._bar.total -= unspent
            self._bar.set_description(label)

    def skip_progress(self, episodes: int) -> None:
        """Take off the total some episodes whose rows were kept from before."""
        if not self._bar.disable:
            self._bar.total -= episodes

    def stream(
        self,
        runs: Sequence[Run],
        trials: Sequence[Trial],
        done: Container[int] = (),
        traced: bool = False,
    ) -> Iterator[Finished]:
        """Yield each trial's rows as they come, with its index among runs x trials."""
        queue: list[Job] = []
        for place, run in enumerate(runs):
            actor = run.actor if self._n_jobs == 1 else run.actor.copy()
            numbered = dict(enumerate(trials, start=place * len(trials)))
            queue += jobs.split(actor, self.rules, numbered, done, traced)
        with closing(self._run(queue)) as finished:  # type: ignore[type-var]
            for index, rows in finished:
                self.played += len(rows)
                self._bar.update(len(rows))
                yield index, rows

    def _run(self, queue: list[Job]) -> Iterator[Finished]:
        if self._n_jobs == 1:
            for job in queue:
                yield from job.run(self._pool)
            return
        # Named, since inside a Dask worker the default backend is the cluster.
        workers = Parallel(self._n_jobs, "loky", return_as="generator_unordered", max_nbytes=None)
        calls = (delayed(jobs.run_in_worker)(job, self.make_env, self._name) for job in queue)
        for finished in workers(calls):
            yield from finished

    def rows(self, runs: Sequence[Run], trials: Sequence[Trial]) -> list[list[Row]]:
        """Those of each run in each trial, in that order."""
        found = dict(self.stream(runs, trials))
        return [found[index] for index in range(len(found))]

    def watch(self, run: Run, params: Values, seed: int, look: Callable[[Episode], bool]) -> None:
        """Play one episode in an env that renders, for as long as `look` returns True."""
        with self.make_env(params, render=True) as env, jobs.repeatable(run.actor):
            if env.render_mode != "rgb_array":
                raise ValueError("env must render with render_mode='rgb_array' to be recorded")
            jobs.seed_policy(run.actor, seed)
            episode = Episode(env, Start(0, 0, params, seed), run.actor.largest_input)
            play_alone(run.actor, episode, look)

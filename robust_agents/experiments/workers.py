"""Jobs, and running them here. All that a run needs arrives in its job, and leaves as a result."""

import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, NamedTuple

import torch as th
from joblib import Parallel, delayed, effective_n_jobs
from stable_baselines3.common.callbacks import BaseCallback
from threadpoolctl import threadpool_limits

from robust_agents._saving import MODEL_FORMAT
from robust_agents.experiments.replaying import Stored, take_trace, what_differs
from robust_agents.experiments.runs import Run
from robust_agents.experiments.scoring import score
from robust_agents.experiments.training import FirstUpdates, TakeSnapshots, learn, snapshots_in
from robust_gym.evaluation.report.report import Report
from robust_gym.evaluation.report.storage import library_versions

# SB3 draws from global generators, so the threads of a Dask worker must take turns.
_TURN = threading.Lock()


class Job(NamedTuple):
    run: Run
    model: bytes | None  # its zip, if it is trained
    stored: Stored | None = None  # if the run is only to be checked


class JobResult(NamedTuple):
    """What a job finished, and what stopped it if that was not everything."""

    key: str
    model: bytes | None = None
    facts: dict[str, Any] | None = None
    report: Report | None = None
    error: str | None = None


Jobs = dict[str, Callable[[], Job]]  # by key, and made late, since a job can hold a model


def run_locally(jobs: Jobs, n_jobs: int) -> Iterator[JobResult]:
    """Yield outcomes as they come. A dead worker takes only the run that killed it."""
    waiting = dict(jobs)
    n_jobs = min(effective_n_jobs(n_jobs), max(len(jobs), 2))  # 1 would mean no worker
    while waiting:
        try:
            for outcome in _start(waiting, n_jobs):
                del waiting[outcome.key]
                yield outcome
        except BrokenProcessPool:
            for key in list(waiting)[:n_jobs]:  # any of these may be to blame, so try each alone
                yield _alone(key, waiting.pop(key), n_jobs)


def _start(jobs: Jobs, n_jobs: int) -> Iterator[JobResult]:
    pool = Parallel(n_jobs, "loky", return_as="generator_unordered", batch_size=1, max_nbytes=None)
    return pool(delayed(execute)(make()) for make in list(jobs.values()))


def _alone(key: str, make: Callable[[], Job], n_jobs: int) -> JobResult:
    try:
        (outcome,) = _start({key: make}, n_jobs)
    except BrokenProcessPool as error:
        return JobResult(key, error=f"{error}\nIts worker process died twice.")
    return outcome


def execute(job: Job) -> JobResult:
    outcome, run = JobResult(job.run.key), job.run
    try:
        # Sums depend on the thread count, and the rows must not depend on where a run happens.
        with _TURN, ExitStack() as stack:
            stack.callback(th.set_num_threads, th.get_num_threads())
            stack.enter_context(threadpool_limits(1))
            th.set_num_threads(1)
            if job.model is None and job.stored is None:
                outcome = JobResult(outcome.key, *_train(run))
            # Always from the zip, so that a later sweep sees just what this one does.
            content, load = job.model or outcome.model or b"", run.training.unzipped
            if job.stored is not None:
                difference = what_differs(run, partial(load, run.agent, content), job.stored)
                return outcome._replace(error=difference)
            snapshots = ((steps, load(run.agent, each)) for steps, each in snapshots_in(content))
            report = score(load(run.agent, content), snapshots, run.make_swept_env, run.sweep)
            return outcome._replace(report=report)
    except (Exception, SystemExit):
        return outcome._replace(error=traceback.format_exc())


def _train(run: Run) -> tuple[bytes, dict[str, Any]]:
    trace = take_trace(run.training, run.make_env)
    start, training = time.perf_counter(), run.training
    snapshots, first_updates = TakeSnapshots(training), FirstUpdates()
    with closing(run.make_envs()) as env:
        model = run.build(env)
        watching: list[BaseCallback] = [snapshots] if training.every else []
        if training.has_users_agent:
            watching.append(first_updates)
        learn(model, training.total_timesteps, training.preset, watching)
    facts = {
        "steps": model.num_timesteps,
        "keep_best": getattr(model, "keep_best", False),
        "model_format": MODEL_FORMAT,
        "check_steps": getattr(model, "check_steps", 0),
        "seconds": round(time.perf_counter() - start, 2),
        "versions": library_versions(),
        "trace": trace,
        "first_updates": first_updates.found or None,
    }
    return training.zipped(model, snapshots.taken), facts

"""One run, from start to finish. Everything arrives in the job and leaves in the outcome."""

import io
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch as th
from threadpoolctl import threadpool_limits

from robust_agents.experiments import presets
from robust_agents.experiments.runs import Run
from robust_agents.sb3.loading import load_lightly
from robust_gym.evaluation.report import Report
from robust_gym.evaluation.storage import library_versions
from robust_gym.evaluation.sweep import sweep

# SB3 draws from global generators, so the threads of a Dask worker must take turns.
_TURN = threading.Lock()


class Job(NamedTuple):
    run: Run
    sweep: dict[str, Any]
    model: bytes | None  # its zip, if only the sweep is missing


class Outcome(NamedTuple):
    """What a job finished, and what stopped it if that was not everything."""

    key: str
    model: bytes | None = None
    facts: dict[str, Any] | None = None
    report: Report | None = None
    error: str | None = None


def execute(job: Job) -> Outcome:
    outcome, run = Outcome(job.run.training.key), job.run
    try:
        with _TURN, _one_thread():
            if job.model is None:
                outcome = Outcome(outcome.key, *_train(run))
            # Always from the zip, so that a later sweep sees just what this one does.
            model = load_lightly(run.agent, io.BytesIO(job.model or outcome.model or b""))
            report = sweep(model, run.make_swept_env, **job.sweep, progress=False)
            return outcome._replace(report=report)
    except (Exception, SystemExit):
        return outcome._replace(error=traceback.format_exc())


def _train(run: Run) -> tuple[bytes, dict[str, Any]]:
    start, archive = time.perf_counter(), io.BytesIO()
    with run.make_env() as env:
        model = presets.learn(run.build(env), run.training.total_timesteps, run.training.preset)
    facts = {
        "steps": model.num_timesteps,
        "keep_best": getattr(model, "keep_best", False),
        "check_steps": getattr(model, "check_steps", 0),
        "seconds": round(time.perf_counter() - start, 2),
    }
    model.save(archive)
    return archive.getvalue(), {**facts, "versions": library_versions()}


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sums depend on the thread count, and the rows must not depend on where a run happens."""
    before = th.get_num_threads()
    try:
        with threadpool_limits(1):
            th.set_num_threads(1)
            yield
    finally:
        th.set_num_threads(before)

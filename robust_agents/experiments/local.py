"""Running jobs on this machine."""

from collections.abc import Callable, Iterator
from concurrent.futures.process import BrokenProcessPool

from joblib import Parallel, delayed, effective_n_jobs

from robust_agents.experiments.worker import Job, JobResult, execute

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

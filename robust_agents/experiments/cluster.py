"""Running jobs on a Dask cluster that someone has started."""

import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from functools import partial

from robust_agents.experiments.workers import JobResult, Jobs, execute
from robust_gym.core.imports import needs_extra
from robust_gym.evaluation.cluster import connect

with needs_extra("cluster", "A scheduler"):
    from distributed import Client, KilledWorker, as_completed


def run_on_cluster(jobs: Jobs, address: str) -> Iterator[JobResult]:
    """Yield outcomes as they come."""
    with connect(address) as client:
        try:
            blamed = []
            for outcome, killed in _run(client, jobs):
                if killed:
                    blamed.append(outcome.key)
                else:
                    yield outcome
            for key in blamed:  # Dask also blames a task that only waited on a worker as it died
                yield from (outcome for outcome, _ in _run(client, {key: jobs[key]}))
        except CancelledError as error:
            raise ConnectionError(
                f"Lost the scheduler at {address}. Finished runs are kept; run again to go on."
            ) from error


def _run(client: Client, jobs: Jobs) -> Iterator[tuple[JobResult, bool]]:
    """Each outcome, and whether Dask gave up on it because its workers kept dying."""
    keys = {
        client.submit(partial(execute, make()), key=f"run-{uuid.uuid4().hex}"): key
        for key, make in jobs.items()
    }
    for future in as_completed(list(keys), loop=client.loop):
        if future.status == "error":
            error = future.exception()
            failed = JobResult(keys[future], error=f"{type(error).__name__}: {error}")
            yield failed, isinstance(error, KilledWorker)
        else:
            yield future.result(), False
        future.release()

"""Running jobs on a Dask cluster that someone has started."""

from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from typing import Any

from joblib import Parallel, delayed

from robust_agents.experiments.local import Jobs
from robust_agents.experiments.worker import Outcome, execute
from robust_gym._extras import needs_extra

with needs_extra("cluster", "A scheduler"):
    from distributed import Client
    from joblib._dask import DaskDistributedBackend

CONNECT_SECONDS, WORKER_SECONDS = 5, 30


class Backend(DaskDistributedBackend):
    """joblib's Dask backend, without two of its surprises."""

    def effective_n_jobs(self, n_jobs: int) -> int:
        # Given 1, joblib would run everything in this process and not on the only worker.
        return max(super().effective_n_jobs(n_jobs), 2)

    def submit(self, func: Any, callback: Any = None) -> Future:
        # When Dask gives up on a task that kills its workers, joblib would wait for ever.
        def report(future: Future) -> None:
            if error := future.exception():
                ((_, (job,), _),) = func.items
                callback([Outcome(job.run.training.key, error=f"{type(error).__name__}: {error}")])

        future = super().submit(func, callback)
        future.add_done_callback(report)
        return future


def run_on_cluster(jobs: Jobs, address: str) -> Iterator[Outcome]:
    """Yield outcomes as they come."""
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError as error:
            raise ConnectionError(
                f"The scheduler at {address} has no workers. Start one: dask worker {address}"
            ) from error
        options = {"return_as": "generator_unordered", "batch_size": 1, "pre_dispatch": "all"}
        pool = Parallel(-1, Backend(client=client), **options)
        try:
            yield from pool(delayed(execute)(make()) for make in jobs.values())
        except CancelledError as error:
            raise ConnectionError(
                f"Lost the scheduler at {address}. Finished runs are kept; run again to go on."
            ) from error

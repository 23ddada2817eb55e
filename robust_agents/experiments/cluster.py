"""Running jobs on a Dask cluster that someone has started."""

import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from functools import partial

from robust_agents.experiments.local import Jobs
from robust_agents.experiments.worker import Outcome, execute
from robust_gym._extras import needs_extra

with needs_extra("cluster", "A scheduler"):
    from distributed import Client, Future, as_completed

CONNECT_SECONDS, WORKER_SECONDS = 5, 30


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
        keys = {
            client.submit(partial(execute, make()), key=f"run-{uuid.uuid4().hex}"): key
            for key, make in jobs.items()
        }
        try:
            for future in as_completed(list(keys), loop=client.loop):
                yield _outcome(future, keys.pop(future))
                future.release()
        except CancelledError as error:
            raise ConnectionError(
                f"Lost the scheduler at {address}. Finished runs are kept; run again to go on."
            ) from error


def _outcome(future: Future, key: str) -> Outcome:
    """Dask gives up on a task that keeps killing its workers."""
    if future.status == "error":
        error = future.exception()
        return Outcome(key, error=f"{type(error).__name__}: {error}")
    return future.result()

"""Playing episodes on a Dask cluster that someone has started."""

import pickle
import site
import sys
import sysconfig
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from robust_gym.core.imports import needs_extra

with needs_extra("cluster", "A scheduler"):
    import cloudpickle
    from distributed import Client, Future, KilledWorker, as_completed
    from distributed.comm import CommClosedError

CONNECT_SECONDS, WORKER_SECONDS = 5, 30
Item = TypeVar("Item")
Result = TypeVar("Result")


def connect(address: str) -> Client:
    """To a scheduler that has a worker."""
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError as error:
        client.close()
        raise ConnectionError(
            f"The scheduler at {address} has no workers. Start one: dask worker {address}"
        ) from error
    return client


class Cluster:
    """Dask gives the work of a worker that dies to another."""

    def __init__(self, address: str) -> None:
        self._address, self._client = address, connect(address)
        self._sent: dict[object, Future] = {}

    def close(self) -> None:
        self._client.close()

    def count_workers(self) -> int:
        with self._naming_losses():
            return max(len(self._client.nthreads()), 1)

    def map(
        self, key: object, make: Callable[[], Callable[[Item], Result]], items: Sequence[Item]
    ) -> Iterator[Result]:
        """Yield results as they come. The function is made and sent once for each `key`."""
        client = self._client
        with self._naming_losses():
            if key not in self._sent:
                self._sent[key] = client.submit(_Unpacked, _packed(make()), key=_name("player"))
            futures = [client.submit(_call, self._sent[key], i, key=_name("play")) for i in items]
            try:
                for future in as_completed(futures, loop=client.loop):
                    yield future.result()
            finally:
                for future in futures:
                    future.release()

    @contextmanager
    def _naming_losses(self) -> Iterator[None]:
        kept = "With an output, what was finished is kept, and the same call goes on from it."
        try:
            yield
        except KilledWorker as error:
            raise ConnectionError(f"Each worker that took some episodes died. {kept}") from error
        except Exception as error:
            is_lost = isinstance(error, CancelledError | CommClosedError)
            if is_lost or self._client.status != "running":
                raise ConnectionError(f"Lost the scheduler at {self._address}. {kept}") from error
            raise


def _name(kind: str) -> str:
    return f"{kind}-{uuid.uuid4().hex}"


def _packed(function: object) -> bytes:
    """With the code that it needs from the user's own modules, which a worker may lack."""
    with ExitStack() as undo:
        for module in _users_modules():
            cloudpickle.register_pickle_by_value(module)
            undo.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(function)


def _users_modules() -> list[ModuleType]:
    """Those that are neither ours nor installed."""
    installed = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
    found = []
    for name, module in list(sys.modules.items()):
        own = getattr(module, "__dict__", {})
        if name.partition(".")[0] in ("robust_gym", "robust_agents") or own.get("__name__") != name:
            continue
        file = Path(own.get("__file__") or "")
        if file.suffix == ".py" and file.is_file() and not any(map(file.is_relative_to, installed)):
            found.append(module)
    return found


class _Unpacked:
    """It moves between workers as the bytes that it came as."""

    def __init__(self, packed: bytes) -> None:
        self._packed, self.function = packed, pickle.loads(packed)

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return _Unpacked, (self._packed,)


_one_at_a_time = threading.Lock()  # episodes seed the generators that a worker's threads share


def _call(sent: _Unpacked, item: Any) -> Any:
    with _one_at_a_time:
        return sent.function(item)

"""Runs numbered pieces of work on a Dask cluster."""

import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

from oomdp_lang.errors import OomdpError
from oomdp_lang.version import __version__

CONNECT_SECONDS, WORKER_SECONDS = 10, 30
_POLL_SECONDS = 0.05


def on_cluster(
    work: str,
    given: tuple[Any, ...],
    numbers: Sequence[int],
    scheduler: str,
    beat: Callable[[], None],
    tell: Callable[[str], None],
    advice: str = "",
) -> Generator[tuple[int, bytes], None, None]:
    """Calls the function `module:name` with what is given and each number. It returns bytes, or an error's text."""
    try:
        import distributed
    except ImportError:
        raise OomdpError("`--scheduler` needs Dask: install oomdp-lang with its extra `cluster`") from None
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OomdpError(f"cannot reach a Dask scheduler at `{scheduler}`: {error}") from None
    with _without_tracebacks(), client:
        try:
            futures = client.map(_work(work, given), list(numbers), pure=False)
            number_of = {future.key: number for future, number in zip(futures, numbers, strict=True)}
            finished = distributed.as_completed(futures, loop=client.loop)
            while not finished.is_empty():
                _wait(client, finished, scheduler, beat, tell)
                future = next(finished)
                number, data = number_of[future.key], future.result()
                # Dask would compute a result again if its worker were lost while a future still pointed to it.
                future.release()
                if isinstance(data, str):
                    raise OomdpError(data)
                yield number, data
        except OomdpError:
            raise
        except Exception as error:
            is_lost = client.status != "running" or isinstance(error, OSError)
            cause = f"lost the Dask scheduler at `{scheduler}`" if is_lost else f"the cluster failed: {error!r}"
            raise OomdpError(cause + advice) from None


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Dask's client logs one for a lost scheduler, which our own error explains."""

    def is_plain(record: logging.LogRecord) -> bool:
        return not record.exc_info

    log = logging.getLogger("distributed.client")
    log.addFilter(is_plain)
    try:
        yield
    finally:
        log.removeFilter(is_plain)


def _wait(client: Any, finished: Any, scheduler: str, beat: Callable[[], None], tell: Callable[[str], None]) -> None:
    """Until a piece has ended."""
    last_worker = time.monotonic()
    while not finished.has_ready():
        if client.status != "running":
            raise ConnectionError
        if client.nthreads():
            last_worker = time.monotonic()
            beat()
        elif time.monotonic() - last_worker > WORKER_SECONDS:
            raise OomdpError(
                f"the Dask scheduler has had no worker for {WORKER_SECONDS} seconds; "
                f"start one with `dask worker {scheduler}`"
            )
        else:
            tell(f"waiting for a worker: the Dask scheduler at {scheduler} has none")
        time.sleep(_POLL_SECONDS)


def _work(name: str, given: tuple[Any, ...]) -> Callable[[int], bytes | str]:
    """A function that travels by value and holds only plain data, so that a machine without the package can say so."""
    version = __version__

    def piece(number: int) -> bytes | str:
        try:
            import oomdp_lang
        except ImportError as error:
            return f"a Dask worker cannot import oomdp-lang ({error}); install version {version} on every worker"
        if oomdp_lang.__version__ != version:
            return f"a Dask worker has oomdp-lang {oomdp_lang.__version__}, but this machine has {version}"
        return resolve_name(name)(*given, number)

    return piece

"""The threads that compile and run, so that the caller's own thread can always take Ctrl-C."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

import jax
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

TICK_SECONDS = 0.1


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


class Workers:
    """A pool that is left without waiting for what it is running."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.tick: Callable[[], None] = lambda: None
        """Called now and then while the caller waits."""
        self._pool = ThreadPoolExecutor(count, "sojourn")
        self._device = jax.devices("cpu")[0]

    def __enter__(self) -> "Workers":
        # BLAS threads would spin on the chains' cores, and make results depend on their number.
        self._blas = _libraries().limit(limits=1, user_api="blas")
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._blas.restore_original_limits()
        self.tick = lambda: None  # it leads back to the run, whose memory should go at once

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        def on_the_cpu() -> T:
            with jax.default_device(self._device):
                return function(*arguments)

        return self._pool.submit(on_the_cpu)

    def gather(self, futures: list[Future[T]]) -> list[T]:
        while True:
            done, running = wait(futures, TICK_SECONDS, FIRST_EXCEPTION)
            for future in done:
                future.result()
            self.tick()
            if not running:
                return [future.result() for future in futures]

    def each(self, function: Callable[[int], T], items: Iterable[int]) -> list[T]:
        return self.gather([self.submit(function, item) for item in items])

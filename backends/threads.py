"""Work on other threads. The standard executors refuse any once the main thread has ended."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any


def in_background[Result](function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run).start()
    return future


def parallel_map[Result](
    function: Callable[[Any], Result], items: Sequence[Any], threads: int
) -> list[Result]:
    """In rounds of bounded length, so that a failure or Ctrl-C leaves little work running."""
    if threads == 1:
        return list(map(function, items))
    results: list[Result] = []
    size = min(-(-len(items) // threads), 64) or 1
    for start in range(0, len(items), size * threads):
        shares = (items[start + n * size : start + (n + 1) * size] for n in range(threads))
        futures: list[Future[Any]] = [in_background(list, map(function, some)) for some in shares]
        for future in futures:
            results += future.result()
    return results

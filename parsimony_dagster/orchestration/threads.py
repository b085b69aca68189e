"""Work that goes on beside a block."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def in_thread(work: Callable[[threading.Event], None], patience: float | None = None) -> Iterator[None]:
    """The event is set when the block ends. `work` then has `patience` seconds to return."""
    done = threading.Event()
    thread = threading.Thread(target=work, args=[done], daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(patience)

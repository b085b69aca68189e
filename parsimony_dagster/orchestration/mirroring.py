"""Show a step's captured output on the terminal too. Dagster starts four processes a step for this."""

import os
import shutil
import threading
from contextlib import AbstractContextManager, suppress
from typing import IO, Any

from parsimony_dagster.orchestration.threads import in_thread

_POLL_SECONDS = 0.1


def mirrored(path: str, stream: IO[Any]) -> AbstractContextManager[None]:
    """Copy what is added to the file to where `stream` leads now, even if it is redirected later."""
    destination = os.dup(stream.fileno())

    def copy(ended: threading.Event) -> None:
        # A closed terminal must not fail the step.
        with suppress(OSError), open(destination, "wb") as shown, open(path, "rb") as captured:
            is_over = False
            while not is_over:
                is_over = ended.wait(_POLL_SECONDS)
                shutil.copyfileobj(captured, shown)
                shown.flush()

    return in_thread(copy, patience=1)  # nor must a pipe that nobody reads hold it up

"""Import what a process needs for all its life."""

import gc
from importlib import import_module

# The event log brings Dagster's storage.
_MODULES = ["parsimony_dagster.orchestration.definitions", "parsimony_dagster.event_log", "httpcore"]


def import_for_runs() -> None:
    gc.disable()  # imports leave little garbage, and looking for it is a quarter of their time
    try:
        for module in _MODULES:
            import_module(module)
    finally:
        gc.freeze()
        gc.enable()

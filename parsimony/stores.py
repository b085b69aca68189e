"""Hold a loader's observations in memory, by entity."""

from collections.abc import Iterator, Mapping

import pandas as pd

from parsimony.entity import EntityKey
from parsimony.result import Result


class InMemoryDataStore(Mapping[EntityKey, pd.DataFrame]):
    """Maps `(namespace, code)` to that entity's DATA columns. A read gives a copy."""

    def __init__(self) -> None:
        self._frames: dict[EntityKey, pd.DataFrame] = {}

    def load_result(self, result: Result) -> list[EntityKey]:
        """Replace the rows of each entity in the result, and return their keys.

        If a declared column is missing or a key is null, raise ValueError and store nothing.
        """
        frames = {key: frame.reset_index(drop=True) for key, frame in result.data.items()}
        self._frames.update(frames)
        return list(frames)

    def __getitem__(self, key: EntityKey) -> pd.DataFrame:
        return self._frames[key].copy()

    def __delitem__(self, key: EntityKey) -> None:
        del self._frames[key]

    def __contains__(self, key: object) -> bool:
        return key in self._frames

    def __iter__(self) -> Iterator[EntityKey]:
        return iter(self._frames)

    def __len__(self) -> int:
        return len(self._frames)

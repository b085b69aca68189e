"""A saved catalog: one zip file of JSON and NumPy arrays, so that a single rename replaces all of it."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from parsimony.catalog.ranking import Ranker
from parsimony.entity import Entity
from parsimony.errors import CatalogNotFoundError, ParseError

FILE_NAME = "catalog.zip"
_MANIFEST = "catalog.json"
_FORMAT = 1


@dataclass(frozen=True)
class Contents:
    name: str
    builder: str | None
    fields: Sequence[str]
    entities: Sequence[Entity]
    rankers: Mapping[str, Ranker]


def write_archive(folder: Path, contents: Contents) -> None:
    manifest = {
        "format": _FORMAT,
        "name": contents.name,
        "builder": contents.builder,
        "fields": list(contents.fields),
        "ranked_fields": list(contents.rankers),
        "entities": [[e.namespace, e.code, e.title, e.metadata] for e in contents.entities],
    }
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".saving-") as scratch:
        draft = Path(scratch, FILE_NAME)
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr(_MANIFEST, json.dumps(manifest, default=str))
                for number, ranker in enumerate(contents.rankers.values()):
                    parts = _ranker_folder(scratch, number)
                    ranker.save(parts)
                    for part in sorted(parts.iterdir()):
                        archive.write(part, part.relative_to(scratch))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(folder / FILE_NAME)


def read_archive(folder: Path) -> Contents:
    path = folder / FILE_NAME
    if not path.is_file():
        raise CatalogNotFoundError(f"There is no catalog in {folder}")
    try:
        with zipfile.ZipFile(path) as archive, TemporaryDirectory() as scratch:
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] != _FORMAT:
                raise ValueError(f"it has format {manifest['format']}, and this version reads {_FORMAT}")
            archive.extractall(scratch, [name for name in archive.namelist() if name != _MANIFEST])
            return Contents(
                name=manifest["name"],
                builder=manifest["builder"],
                fields=manifest["fields"],
                entities=[Entity(*row) for row in manifest["entities"]],
                rankers={
                    field: Ranker.load(_ranker_folder(scratch, number))
                    for number, field in enumerate(manifest["ranked_fields"])
                },
            )
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        FileNotFoundError,
        KeyError,
        TypeError,
        ValueError,
    ) as error:
        raise ParseError(
            "catalog", f"The catalog {path} cannot be read ({error}). Build it again."
        ) from error


def _ranker_folder(root: str, number: int) -> Path:
    # Numbered, because a field's name need not be a safe file name.
    return Path(root, "bm25", str(number))

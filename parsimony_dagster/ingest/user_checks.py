"""Run the user's own checks on a slice's new and stored rows. The warehouse is not held meanwhile."""

import traceback
from collections.abc import Sequence

import pandas as pd

from parsimony_dagster.ingest.ingestion import Ingestion, UserCheck
from parsimony_dagster.ingest.secrets import Secrets
from parsimony_dagster.model.loads import Answer
from parsimony_dagster.model.wording import readable
from parsimony_dagster.normalize.frames import to_frame
from parsimony_dagster.normalize.parquet import read_rows
from parsimony_dagster.warehouse.database import Database
from parsimony_dagster.warehouse.formats import bring_up_to_date
from parsimony_dagster.warehouse.slices import stored_slices


def checked(
    ingestion: Ingestion, secrets: Secrets, database: Database, answers: Sequence[Answer]
) -> list[Answer]:
    """`answers`, with those that a check refuses turned into failures."""
    with_rows, stored = [answer for answer in answers if answer.row_count], None
    if with_rows and database.path.exists():
        with database.session() as session:
            bring_up_to_date(session)
            stored = stored_slices(session, ingestion.table, with_rows)
    verdicts = [answer for answer in answers if not answer.row_count]
    for position, answer in enumerate(with_rows):
        new = pd.concat(
            [to_frame(read_rows(load)) for load in answer.loads if load.row_count], ignore_index=True
        )
        old = new[:0] if stored is None else to_frame(stored[position])
        if faults := {
            name: fault for name, check in ingestion.checks.items() if (fault := _run(check, new, old))
        }:
            text = " ".join(f"The check {name} refused it: {fault}" for name, fault in faults.items())
            advice = "The stored rows are kept. To accept the new ones, change or remove the check."
            answer = answer.without_rows(
                "rejected", readable(secrets.scrub(f"{text}\n{advice}")), ",".join(faults)
            )
        verdicts.append(answer)
    return verdicts


def _run(check: UserCheck, new: pd.DataFrame, stored: pd.DataFrame) -> str | None:
    try:
        verdict: object = check(new.copy(), stored.copy())
    except Exception as error:
        return f"it crashed with {error!r}.\n{''.join(traceback.format_exception(error))}"
    if verdict is None or isinstance(verdict, str):
        return verdict
    return f"it returned a {type(verdict).__name__}. Return a text to refuse the rows, or None to pass them."

"""Give a downstream asset one of our tables as a DataFrame argument."""

from functools import cache
from typing import Any

import dagster as dg
import pandas as pd

from parsimony_dagster.normalize.frames import to_frame
from parsimony_dagster.normalize.spec_check import declared_columns
from parsimony_dagster.orchestration import dagster_internals, partitions
from parsimony_dagster.orchestration.step import Step
from parsimony_dagster.warehouse.database import Database
from parsimony_dagster.warehouse.reading import read_table

STEP_ENTRY = "parsimony/step"  # of an asset's metadata


class _TableInputs(dg.IOManager):
    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        """The step has loaded its table already."""

    def load_input(self, context: dg.InputContext) -> pd.DataFrame:
        assert context.upstream_output is not None
        step: Step = dagster_internals.attached(context.upstream_output.definition_metadata[STEP_ENTRY])
        ingestion, definition = step.ingestion, step.options.partitions_def
        resource = getattr(context.resources, step.options.resource_key)
        database, chosen, rows = Database.at(resource.database, resource.connection_config), None, None
        if definition and context.has_asset_partitions:
            chosen = partitions.describe(definition, context.asset_partition_keys)
        if database.path.exists():
            with database.session() as session:
                rows = read_table(session, ingestion.table, ingestion.partition_param, chosen)
        if rows is None:  # every answer so far was empty
            return pd.DataFrame(columns=[column.name for column in declared_columns(ingestion.check.spec)])
        return to_frame(rows)


def io_manager_key(resource_key: str) -> str:
    return f"parsimony_tables_of_{resource_key}"


@cache  # Dagster wants the assets that share a key to bring the very same definition
def io_manager(resource_key: str) -> dg.IOManagerDefinition:
    return dg.IOManagerDefinition(
        lambda _: _TableInputs(),
        required_resource_keys={resource_key},
        description="Reads a connector asset's table for a downstream asset.",
    )

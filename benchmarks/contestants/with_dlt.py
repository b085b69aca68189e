"""dagster-dlt, given whole frames, which take dlt's Arrow and Parquet path."""

from pathlib import Path

import dagster as dg
import dlt
from dagster_dlt import DagsterDltResource, DagsterDltTranslator, dlt_assets

from benchmarks import frames
from benchmarks.case import Case
from benchmarks.contestants import fetching


class _NoUpstream(DagsterDltTranslator):
    def get_asset_spec(self, data):
        return super().get_asset_spec(data).replace_attributes(deps=[])


def _definitions(case: Case, make, hints, **options):
    @dlt.source(name="bench")
    def source(context=None):
        @dlt.resource(name="t", **hints)
        def rows():
            yield make(context)

        return rows

    pipeline = dlt.pipeline(
        "bench",
        pipelines_dir=str(Path(case.folder, "dlt")),
        destination=dlt.destinations.duckdb(case.database),
        dataset_name="bench",
    )

    @dlt_assets(dlt_source=source(), dlt_pipeline=pipeline, dagster_dlt_translator=_NoUpstream(), **options)
    def table(context: dg.AssetExecutionContext, loader: DagsterDltResource):
        yield from loader.run(context=context, dlt_source=source(context), loader_file_format="parquet")

    return dg.Definitions([table], resources={"loader": DagsterDltResource()})


def backfill(case: Case):
    return _definitions(
        case,
        lambda context: fetching.window(case, context),
        {"write_disposition": "merge", "merge_key": "date"},
        partitions_def=fetching.days(case),
        backfill_policy=dg.BackfillPolicy.single_run(),
    )


def fan_out(case: Case):
    return _definitions(
        case,
        lambda _: fetching.every_series(case),
        {"write_disposition": "replace"},
    )


def replace(case: Case):
    frame = frames.large(case)
    return _definitions(case, lambda _: frames.typed(frame, case), {"write_disposition": "replace"})


def merge(case: Case):
    frame = frames.to_merge(case)
    return _definitions(case, lambda _: frame, {"write_disposition": "merge", "primary_key": "id"})

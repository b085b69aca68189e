"""Imported by the fork server alone, so that each worker starts with its modules loaded."""

from parsimony_dagster.orchestration.importing import import_for_runs

import_for_runs()

from functools import partial

import pytest

from tests.helpers import ROOT, command

HEAD = """
import os, time
from datetime import timedelta
import dagster as dg, pandas as pd
from parsimony import *
from parsimony_dagster import *
from parsimony_dagster.testing import scripted_connector
from tests.helpers import series
"""


@pytest.fixture
def cli(tmp_path):
    return partial(command, "parsimony-dagster", cwd=tmp_path, PYTHONPATH=str(ROOT))


@pytest.fixture
def project(tmp_path):
    """Writes a project whose code sets `assets`."""

    def write(code):
        tail = "\ndefs = ingestion_definitions(assets, database='w.duckdb')"
        (tmp_path / "definitions.py").write_text(HEAD + code + tail)

    return write

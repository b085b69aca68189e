"""The environment that commands run in."""

import os

import click
from dotenv import dotenv_values


def read_env_file() -> None:
    """As Dagster does: `.env` in the working folder, overriding what is already set."""
    try:
        values = dotenv_values(".env", encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise click.ClickException(".env is not UTF-8 text. Save it as UTF-8.") from None
    os.environ.update({name: value for name, value in values.items() if value is not None})

"""`init`: write the deployment files of a new project."""

import shlex
from importlib.resources import files
from pathlib import Path

import click


def init_project(folder: Path) -> None:
    # The templates are links to the files at the repository's root, so each is kept once.
    templates = files(__package__).joinpath("scaffold").iterdir()
    contents = {template.name.removesuffix(".template"): template.read_bytes() for template in templates}
    contents[".gitignore"] = b".env\ndata/\n__pycache__/\n"
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in sorted(contents.items()):
        try:
            with (folder / name).open("xb") as file:
                file.write(content)
        except FileExistsError:
            click.echo(f"kept   {folder / name}, which was already there")
        else:
            click.echo(f"wrote  {folder / name}")
    click.echo(f"\nNext: cd {shlex.quote(str(folder))} && parsimony-dagster run")

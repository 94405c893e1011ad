"""nextbest train"""

from pathlib import Path
from typing import Annotated

import typer

import nextbest
from nextbest.cli.console import showing_progress
from nextbest.spec.model_toml import read_spec


def train(
    spec: Annotated[Path, typer.Argument(help="The model.toml.")],
    out: Annotated[
        Path | None, typer.Option(help="The folder to write.", show_default="trained/<name>")
    ] = None,
) -> None:
    """Train the model that a spec describes."""
    out = out or Path("trained") / read_spec(spec).name
    with showing_progress() as progress:
        model = nextbest.train(spec, out, progress=progress)
    typer.echo(f"Trained {model.name}, version {model.version}, into {out}")
    typer.echo(f"Serve it with: nextbest serve --models {out.parent}")

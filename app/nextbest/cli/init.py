"""nextbest init"""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from nextbest.cli.console import say
from nextbest.errors import NextbestError
from nextbest.spec.model_toml import TableSpec


def init(
    data: Annotated[Path, typer.Argument(help="A table: CSV, TSV, Parquet or xlsx.")],
    target: Annotated[str, typer.Option(help="The column that holds the outcome.")],
    out: Annotated[Path, typer.Option(help="The file to write.")] = Path("model.toml"),
    force: Annotated[bool, typer.Option("--force", help="Replace that file.")] = False,
    encoding: Annotated[str, typer.Option(help="The table's.")] = "utf-8",
    decimal: Annotated[
        Literal[".", ","] | None, typer.Option(help="Needed only if 1,234 could be either.")
    ] = None,
) -> None:
    """Draft a model.toml from a table. It trains as it stands."""
    # The other commands start sooner without pandas.
    from nextbest.drafting.draft import draft
    from nextbest.drafting.toml_text import as_toml

    if out.exists() and (not force or (data.exists() and out.samefile(data))):
        raise NextbestError(f"{out} exists; name another file with --out, or pass --force")
    found = draft(data, target, TableSpec(encoding=encoding, decimal=decimal))
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(as_toml(found, out.parent), encoding="utf-8")
    except OSError as error:
        raise NextbestError(f"cannot write {out}: {error.strerror}") from None
    for line in found.remarks():
        say(line, style="yellow")
    typer.echo(f"Wrote {out}, with {sum(column.is_used for column in found.columns):,} features.")
    typer.echo('Give role = "direct" and a cost to those that a person can change.')
    typer.echo(f"Train it with: nextbest train {shlex.quote(str(out))}")

"""`gunset remove`."""

from typing import Annotated, Any

import typer

import gunset


def remove(
    target: Annotated[str, typer.Argument(metavar="FILE|URL", help="A picture's name, path or URL.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Erase a picture and its copies for good, as a takedown."""

    def confirm(plan: Any) -> bool:
        for title, lines in (("To be erased", plan.pictures), ("Not gunset's to erase", plan.elsewhere)):
            if lines:
                typer.echo("\n  ".join([f"{title}:", *lines]))
        return yes or typer.confirm("Erase them, and block them from being gathered again?", abort=True)

    gunset.remove(target, yes=confirm)
    typer.echo("Erased. Run 'gunset build' for a new split and report without them.")

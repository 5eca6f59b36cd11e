"""`gunset remove`."""

from typing import Annotated, Any

import typer

import gunset


def remove(
    target: Annotated[str, typer.Argument(metavar="FILE|URL", help="An image's or a video's name, path or URL.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Erase an image or a video, and its copies, for good, as a takedown."""

    def confirm(plan: Any) -> bool:
        held = "To be held as look-alikes, until you remove them too or free them with 'gunset mark --keep'"
        for title, lines in (
            ("To be erased", plan.pictures),
            (held, plan.held),
            ("Not gunset's to erase", plan.elsewhere),
        ):
            if lines:
                typer.echo("\n  ".join([f"{title}:", *lines]))
        return yes or typer.confirm("Erase them, and block them from being gathered again?", abort=True)

    gunset.remove(target, yes=confirm)
    typer.echo("Erased. Run 'gunset build' for a new split and report without them.")

"""`gunset predict`."""

from pathlib import Path
from typing import Annotated

import typer

import gunset
from gunset.cli.options import AsJson, Workers
from gunset.cli.printing import print_json, tally
from gunset.cli.scores import Device


def predict(
    source: Annotated[Path, typer.Argument(help="An image, a video, or a folder of them.")],
    model: Annotated[Path, typer.Option(help="YOLO weights, an ensemble, or a classifier with a background class.")],
    out: Annotated[
        Path | None, typer.Option(help="A new or empty folder to write to.", show_default="NAME-predicted")
    ] = None,
    min_score: Annotated[float, typer.Option(help="Leave out boxes that score less.")] = 0.25,
    draw: Annotated[bool, typer.Option(help="Write a copy with the boxes drawn on it.")] = True,
    device: Device = None,
    as_json: AsJson = False,
    workers: Workers = None,
) -> None:
    """Run a detector over images or videos."""
    result = gunset.predict(
        source, model=model, out=out, min_score=min_score, draw=draw, device=device, workers=workers
    )
    if as_json:
        print_json(result)
        return
    for file, problem in result["problems"].items():
        typer.echo(f"{file} {problem}", err=True)
    looked_at = tally({"pictures": result["pictures"], "video frames": result["frames"]})
    typer.echo(f"Found {tally(result['boxes']) or 'nothing'} in {looked_at}.\nWrote {result['out']}")

"""`gunset train`."""

from pathlib import Path
from typing import Annotated

import typer

import gunset
from gunset.cli.options import AsJson, Classes, DatasetPath, Workers, reading_options
from gunset.cli.scores import Device, Suite, UseCache, parse_pairs, print_scores


def train(
    path: DatasetPath,
    out: Annotated[Path, typer.Argument(help="A new folder, or that of the same training to go on with it.")],
    model: Annotated[str, typer.Option(help="An Ultralytics detector's name, or a file to start from.")] = "yolo11n",
    pretrained: Annotated[bool, typer.Option(help="Start from COCO weights, which are downloaded.")] = True,
    epochs: Annotated[int | None, typer.Option(help="Passes over train.", show_default="100")] = None,
    imgsz: Annotated[int | None, typer.Option(help="The input's longer side, in pixels.", show_default="640")] = None,
    batch: Annotated[int | None, typer.Option(help="Pictures in a step.", show_default="16")] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives another run.")] = 0,
    seeds: Annotated[int, typer.Option(help="Runs to make, each with the next seed.")] = 1,
    folds: Annotated[int | None, typer.Option(help="Cross-validate over this many new folds.")] = None,
    device: Device = None,
    suite: Suite = None,
    options: Annotated[
        list[str] | None, typer.Option("--option", metavar="KEY=VALUE", help="An Ultralytics argument.")
    ] = None,
    cache: UseCache = True,
    as_json: AsJson = False,
    classes: Classes = None,
    workers: Workers = None,
) -> None:
    """Train a YOLO detector, and score it on held-out pictures."""
    result = gunset.train(
        path,
        out,
        model=model,
        pretrained=pretrained,
        epochs=epochs,
        imgsz=imgsz,
        batch=batch,
        seed=seed,
        seeds=seeds,
        folds=folds,
        device=device,
        suite=suite,
        options=parse_pairs(options, "--option"),
        cache=cache,
        classes=reading_options(classes, None)["classes"],
        workers=workers,
    )
    weights = [out / run["folder"] / "weights.pt" for run in (result, *result["others"])]
    print_scores(result, as_json, [*weights, out / "report.html"])

"""`gunset train`."""

from pathlib import Path
from typing import Annotated

import typer

import gunset
from gunset.cli.options import (
    AsJson,
    Classes,
    DatasetPath,
    Scheduler,
    Workers,
    parse_names,
    parse_pairs,
    reading_options,
)
from gunset.cli.scores import Device, Rename, Suite, UseCache, detectors_of, print_scores


def train(
    path: DatasetPath,
    out: Annotated[Path, typer.Argument(help="A new folder, or that of the same training to go on with it.")],
    model: Annotated[
        str | None,
        typer.Option(help="An Ultralytics detector, a file to start from, or a classifier.", show_default="yolo11n"),
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option(help="youtube-gdd, distortions, imfdb-detector, ensemble, classifier or a file."),
    ] = None,
    pretrained: Annotated[
        bool | None, typer.Option(help="Start from downloaded weights.", show_default="for YOLO, yes")
    ] = None,
    epochs: Annotated[int | None, typer.Option(help="Number of epochs.", show_default="100")] = None,
    imgsz: Annotated[int | None, typer.Option(help="The input's longer side, in pixels.", show_default="640")] = None,
    batch: Annotated[int | None, typer.Option(help="Images in a step.", show_default="16")] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives another run.")] = 0,
    seeds: Annotated[int | None, typer.Option(help="Runs to make, each with the next seed.", show_default="1")] = None,
    folds: Annotated[int | None, typer.Option(help="Cross-validate over this many new folds.")] = None,
    keep_split: Annotated[bool, typer.Option("--keep-split", help="Give a protocol the dataset's own split.")] = False,
    test_on: Annotated[Path | None, typer.Option(help="Another dataset for a protocol to score on.")] = None,
    rename: Rename = None,
    device: Device = None,
    suite: Suite = None,
    train_under: Annotated[
        str | None,
        typer.Option(metavar="SUITE", help="Train with this suite's distortions, and a second model without them."),
    ] = None,
    plain: Annotated[bool, typer.Option("--plain", help="Use Ultralytics' own loader and loss.")] = False,
    options: Annotated[
        list[str] | None, typer.Option("--option", metavar="KEY=VALUE", help="An Ultralytics argument.")
    ] = None,
    cache: UseCache = True,
    as_json: AsJson = False,
    classes: Classes = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Train and score a model, or run a paper's experiment."""
    result = gunset.train(
        path,
        out,
        model=model,
        protocol=protocol,
        pretrained=pretrained,
        epochs=epochs,
        imgsz=imgsz,
        batch=batch,
        seed=seed,
        seeds=seeds,
        folds=folds,
        keep_split=keep_split,
        test_on=test_on,
        rename=parse_names(rename, "--rename"),
        device=device,
        suite=suite,
        train_under=train_under,
        plain=plain or None,
        options=parse_pairs(options, "--option"),
        cache=cache,
        classes=reading_options(classes, None)["classes"],
        workers=workers,
        scheduler=scheduler,
    )
    weights = [out / run["folder"] / run["weights"] for run in (*detectors_of(result), *result["classifiers"])]
    print_scores(result, as_json, [*weights, out / "report.html"])

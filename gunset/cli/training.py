"""The commands that train and score."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import gunset
from gunset.cli.options import (
    AsJson,
    Classes,
    DatasetPath,
    ImageSize,
    NewFolder,
    Scheduler,
    Workers,
    parse_names,
    parse_pairs,
    reading_options,
)
from gunset.cli.printing import print_findings, print_json, tally
from gunset.cli.scores import Conditions, Device, ReferencePx, Rename, Suite, UseCache, detectors_of, print_scores


def train(
    path: DatasetPath,
    out: Annotated[Path, typer.Argument(help="A new folder, or an unfinished training's, to resume it.")],
    model: Annotated[
        str | None,
        typer.Option(help="A detector's name, a weights file, or a classifier such as vgg16.", show_default="yolo11n"),
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option(
            help="A paper's experiment: youtube-gdd, distortions, imfdb-detector, ensemble, classifier or a file."
        ),
    ] = None,
    pretrained: Annotated[
        bool | None, typer.Option(help="Start from downloaded weights.", show_default="for YOLO, yes")
    ] = None,
    epochs: Annotated[int | None, typer.Option(help="Number of epochs.", show_default="100")] = None,
    imgsz: Annotated[int | None, typer.Option(help="The input's longer side, in pixels.", show_default="640")] = None,
    batch: Annotated[int | None, typer.Option(help="Batch size.", show_default="16")] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives another run.")] = 0,
    seeds: Annotated[int | None, typer.Option(help="Runs to make, each with the next seed.", show_default="1")] = None,
    folds: Annotated[int | None, typer.Option(help="Cross-validate over this many new folds.")] = None,
    keep_split: Annotated[
        bool, typer.Option("--keep-split", help="Keep the dataset's split, where a protocol would make its own.")
    ] = False,
    test_on: Annotated[Path | None, typer.Option(help="Another dataset for a protocol to score on.")] = None,
    rename: Rename = None,
    device: Device = None,
    suite: Suite = None,
    train_under: Annotated[
        str | None,
        typer.Option(metavar="SUITE", help="Train two models: one with this suite's distortions, and one without."),
    ] = None,
    plain: Annotated[bool, typer.Option("--plain", help="Never use gunset's faster GPU loader and loss.")] = False,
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


def evaluate(
    path: DatasetPath,
    model: Annotated[list[Path] | None, typer.Option(help="A detector. Repeat it to fuse several.")] = None,
    predictions: Annotated[
        list[Path] | None,
        typer.Option(help="A COCO results file, or a folder of YOLO predictions. It can be repeated."),
    ] = None,
    fusion: Annotated[
        Literal["wbf", "nms", "soft-nms", "nmw", "none"], typer.Option(help="How several models are fused.")
    ] = "wbf",
    split: Annotated[str | None, typer.Option(help="The split to score.", show_default="test, else val")] = None,
    robustness: Annotated[bool, typer.Option("--robustness", help="The same as --suite paper.")] = False,
    suite: Suite = None,
    condition: Conditions = None,
    reference_px: ReferencePx = None,
    rename: Rename = None,
    first_class_id: Annotated[
        int | None, typer.Option(min=0, help="The category id of the first class in a predictions file.")
    ] = None,
    trained_on: Annotated[
        Path | None, typer.Option(help="Another dataset that the models learnt from, to find leaks from it.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write an HTML report here.")] = None,
    tables: Annotated[Path | None, typer.Option(help="Write CSV, Markdown and LaTeX tables to this folder.")] = None,
    as_json: AsJson = False,
    device: Device = None,
    plain: Annotated[
        bool, typer.Option("--plain", help="Run in PyTorch and float32, not in the faster runtime.")
    ] = False,
    cache: UseCache = True,
    classes: Classes = None,
    image_size: ImageSize = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Score detectors, and say how sure each score is."""
    if not model and not predictions:
        raise typer.BadParameter("name weights with --model, or a COCO results file with --predictions")
    result = gunset.evaluate(
        path,
        model=model,
        predictions=predictions,
        fusion=fusion,
        split=split,
        robustness=robustness,
        suite=suite,
        condition=condition or (),
        reference_px=reference_px,
        rename=parse_names(rename, "--rename"),
        first_class_id=first_class_id,
        trained_on=trained_on,
        out=out,
        tables=tables,
        device=device,
        plain=plain,
        cache=cache,
        workers=workers,
        scheduler=scheduler,
        **reading_options(classes, image_size),
    )
    print_scores(result, as_json, [output for output in (out, tables) if output])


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


def distort(
    path: DatasetPath,
    out: NewFolder,
    condition: Conditions = None,
    suite: Suite = None,
    split: Annotated[str | None, typer.Option(help="Only this split.", show_default="all")] = None,
    reference_px: ReferencePx = None,
    to: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="The format to write, as for convert.", show_default="its own")
    ] = None,
    classes: Classes = None,
    workers: Workers = None,
) -> None:
    """Write distorted copies of a dataset, with their labels."""
    findings = gunset.distort(
        path,
        out,
        condition=condition or (),
        suite=suite,
        split=split,
        reference_px=reference_px,
        to=to,
        classes=reading_options(classes, None)["classes"],
        workers=workers,
    )
    print_findings(findings)
    typer.echo(f"Wrote {out}")

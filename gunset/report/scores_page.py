"""The report of `train` and `evaluate`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from gunset import __version__
from gunset.core.dataset import Dataset
from gunset.core.files import write_atomically
from gunset.report.page import template
from gunset.report.score_plots import scores_view
from gunset.report.score_tables import Scores


def write_scores_page(
    path: Path, title: str, dataset: Dataset, runs: Sequence[Scores], samples: Mapping[str, np.ndarray]
) -> None:
    """`samples` is one picture under each condition."""
    page = template("scores.html").render(title=title, version=__version__, scores=scores_view(dataset, runs, samples))
    write_atomically(path, page.encode(errors="replace"))

"""The report of `train` and `evaluate`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gunset import __version__
from gunset.core.dataset import Dataset
from gunset.core.files import write_atomically
from gunset.report.page import template
from gunset.report.results import Results, results_view


def write_scores_page(
    path: Path, title: str, dataset: Dataset, results: Results, samples: Mapping[str, np.ndarray]
) -> None:
    """`samples` is one image under each condition."""
    page = template("scores.html").render(title=title, version=__version__, **results_view(dataset, results, samples))
    write_atomically(path, page.encode(errors="replace"))

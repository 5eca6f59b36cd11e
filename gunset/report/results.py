"""All that training leaves to report: lists of `baselines`, which are detectors, `classifiers` and `protocols`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gunset.core.dataset import Dataset
from gunset.report.classifier_tables import classifiers_view
from gunset.report.score_plots import scores_view
from gunset.report.score_tables import Scores, protocol_tables

Results = Mapping[str, Sequence[Scores]]


def results_view(dataset: Dataset, results: Results, samples: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Return what `results.html` needs."""
    detectors, classifiers = results.get("baselines"), results.get("classifiers")
    return {
        "protocols": [(summary, protocol_tables(summary)) for summary in results.get("protocols", ())],
        "classifiers": classifiers_view(classifiers) if classifiers else None,
        "scores": scores_view(dataset, detectors, samples) if detectors else None,
    }

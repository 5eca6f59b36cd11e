"""A world of videos whose true AP50 is known, to see how often intervals hold it."""

import numpy as np
import pandas as pd

from gunset.core.dataset import Dataset
from gunset.evaluation.intervals import Resamples, interval
from gunset.evaluation.matching import Matcher

FIGURES = ("ap50", "gain", "drop")


def sample_videos(rng, videos, uneven):
    """Return frames with one gun each, and the guesses of a model and of a weaker one. A video is easy or hard."""
    lengths = np.ceil(rng.lognormal(1.3, 1, videos)).astype(int) if uneven else np.full(videos, 6)
    group = np.repeat(np.arange(videos), lengths)
    files = np.arange(len(group)).astype(str)
    gun = pd.DataFrame({"file": files, "label": "gun", "x1": 0, "y1": 0, "x2": 50, "y2": 50})
    dataset = Dataset(pd.DataFrame({"file": files, "group": group}), gun, ["gun"])

    def by_video_and_frame(spread):
        return spread * (rng.normal(size=videos)[group] + rng.normal(0, 0.5, len(group)))

    ease, clutter = 1.2 + by_video_and_frame(1), by_video_and_frame(1)
    return dataset, [
        pd.concat([gun.assign(score=scores)[scores > -0.5], gun.assign(score=clutter, x1=100, x2=150)])
        for scores in (ease, ease - 0.5 + by_video_and_frame(0.4))
    ]


def figures_by_draw(dataset, models, resamples):
    matchers = (Matcher(dataset, guesses) for guesses in models)
    strong, weak = (resamples.average_precision(matcher, matcher.coco(0.5))[0] for matcher in matchers)
    return strong, strong - weak, (strong - weak) / strong


def coverage(trials, videos, uneven, resampled="group"):
    """Return the share of trials in which each figure's interval holds its value in a very large sample."""
    rng = np.random.default_rng(1)
    world, models = sample_videos(rng, 30_000, uneven)
    truths = [draws[0] for draws in figures_by_draw(world, models, Resamples(world.images["group"], 0))]
    held = []
    for _ in range(trials):
        dataset, models = sample_videos(rng, videos, uneven)
        resamples = Resamples(dataset.images[resampled])
        ends = [interval(draws, resamples.effective_groups) for draws in figures_by_draw(dataset, models, resamples)]
        held += [[low <= truth <= high for (low, high), truth in zip(ends, truths, strict=True)]] if all(ends) else []
    return dict(zip(FIGURES, np.mean(held, axis=0).round(3).tolist(), strict=True))

"""Frames of one video that nothing names as such: numbered files whose neighbours look alike.

Numbers alone would join every collection of photographs, and colours alone every pistol on a carpet.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gunset.core.file_names import roboflow_original, stem_of
from gunset.core.groups import join_pairs
from gunset.curation.duplicates.traits import GRID, is_plain, palette_likeness
from gunset.formats.split_names import split_of_name

_NUMBERED = re.compile(r"(.*?)(\d{1,15})(\D*)")
# Of neighbours in numbered collections of photographs, 0 to 3% pass these. Of neighbouring frames, over 75% do.
_MIN_PALETTE_LIKENESS, _MAX_LAYOUT_GAP, _MAX_GREY_LAYOUT_GAP = 0.93, 35, 20
_WINDOW, _MIN_ALIKE_SHARE, _FEWEST_ALIKE = 9, 0.65, 3
# Where these shares of neighbours and of distant frames are alike, all runs are one video, with odd frames between.
_ONE_VIDEO_NEAR, _ONE_VIDEO_FAR, _ODD_FRAMES = 0.7, 0.25, 8
_REACH = 12  # Frames this far apart can be joined, over a cut to another shot and back.
_MIN_SCENE_SHARE, _FEWEST_IN_SCENES = 0.1, 2
_FEWEST_TO_TELL_ORDER, _MAX_NEIGHBOURS_GAP = 8, 0.6


def find_series(
    images: pd.DataFrame, traits: np.ndarray, siblings: np.ndarray, scenes: np.ndarray, among: np.ndarray
) -> np.ndarray:
    """Return the number of each image's series, or NaN. `siblings` and `scenes` number the sets that pixels show."""
    names = _parse_names(images["file"].tolist()).assign(siblings=siblings)[among].dropna()
    # Versions of one photograph are often numbered in a row too, and say nothing of a video.
    names = names.sort_values(["pattern", "number", "file"]).drop_duplicates(["pattern", "siblings"])
    names = names[names["pattern"].duplicated(keep=False)]
    sizes, links = images[["width", "height"]].to_numpy(), [np.empty((0, 2), int)]
    ordered, is_first = names.index.to_numpy(), ~names.duplicated(["pattern", "number"]).to_numpy()
    for places in names.groupby("pattern").indices.values():
        rows, firsts = ordered[places], ordered[places[is_first[places]]]
        if len(firsts) > _FEWEST_ALIKE and _has_an_order(traits["colours"][firsts].astype(np.float32), scenes[firsts]):
            links.append(rows[_link_frames(traits[rows], sizes[rows], scenes[rows])])
    pairs = siblings[np.vstack(links)]
    series = join_pairs(len(images), pairs)[siblings].astype(float)
    return np.where(np.isin(siblings, pairs), series, np.nan)


def _parse_names(files: Sequence[str]) -> pd.DataFrame:
    """A name's `pattern` is all but its last number. A video's frames can lie in several splits' folders."""
    places = {
        folder: "/".join(part for part in folder.split("/") if not split_of_name(part) and part != "unlabelled")
        for folder in {file.rpartition("/")[0] for file in files}
    }
    rows = []
    for file in files:
        name = _NUMBERED.fullmatch((roboflow_original(file) or stem_of(file)).replace("_mp4", ""))
        pattern = name and f"{places[file.rpartition('/')[0]]}/{name[1]}#{name[3]}"
        rows.append((file, pattern, name and int(name[2])))
    return pd.DataFrame(rows, columns=["file", "pattern", "number"])


def _link_frames(traits: np.ndarray, sizes: np.ndarray, scenes: np.ndarray) -> np.ndarray:
    """Take the images of one pattern in order, and return the pairs of neighbours that belong to one video."""
    count, colours = len(traits), traits["colours"].astype(np.float32)
    layouts = colours.reshape(count, GRID // 2, 2, -1, 2, 3).mean(axis=(2, 4))
    # A dark stage is as plain as a product shot's ground, but some of its frames are seen to be one scene.
    scenes_near = np.convolve(scenes[1:] == scenes[:-1], np.ones(2 * _REACH))[_REACH - 1 :][:count]
    is_scenery = ~is_plain(traits) | (scenes_near >= _FEWEST_IN_SCENES)

    def are_alike(step: int) -> np.ndarray:
        ours, theirs = slice(-step), slice(step, None)
        most = np.where(traits["grey"][ours] & traits["grey"][theirs], _MAX_GREY_LAYOUT_GAP, _MAX_LAYOUT_GAP)
        alike = is_scenery[ours] & is_scenery[theirs] & (sizes[ours] == sizes[theirs]).all(axis=1)
        alike &= palette_likeness(traits[ours], traits[theirs]) > _MIN_PALETTE_LIKENESS
        return alike & (_gaps(layouts[ours], layouts[theirs]) < most) | (scenes[ours] == scenes[theirs])

    window, neighbours = min(_WINDOW, count - 1), are_alike(1)
    resembles_a_next = neighbours | np.r_[are_alike(2), False] | np.r_[are_alike(3), False, False]
    is_run = np.convolve(resembles_a_next, np.ones(window), "valid") >= max(_FEWEST_ALIKE, _MIN_ALIKE_SHARE * window)
    in_a_run = np.convolve(is_run, np.ones(window + 1)) > 0
    distant = np.concatenate([are_alike(step) for step in {count // 4, count // 3, count // 2}])
    if neighbours.mean() >= _ONE_VIDEO_NEAR and distant.mean() >= _ONE_VIDEO_FAR:
        odd = np.r_[0, np.cumsum(in_a_run)][:-1]  # Frames that lie between the same two runs share a number.
        belongs = in_a_run | (np.bincount(odd, ~in_a_run)[odd] <= _ODD_FRAMES)
        return np.c_[np.flatnonzero(belongs)[:-1], np.flatnonzero(belongs)[1:]]
    joins_next = np.zeros(count - 1, bool)
    for step in range(1, min(_REACH, count - 1) + 1):
        joins_next |= np.convolve(are_alike(step) & in_a_run[:-step] & in_a_run[step:], np.ones(step)) > 0
    chains = np.cumsum(~joins_next)  # A few photographs beside a run can resemble each other by chance.
    return np.flatnonzero(joins_next & (np.bincount(chains, joins_next)[chains] >= _FEWEST_ALIKE))[:, None] + [0, 1]


def _has_an_order(colours: np.ndarray, scenes: np.ndarray) -> bool:
    """Whether neighbours have more in common than any two do, which is not so of a uniform collection."""
    in_scenes = np.count_nonzero(scenes[1:] == scenes[:-1])
    if in_scenes >= max(_FEWEST_IN_SCENES, _MIN_SCENE_SHARE * len(scenes)):
        return True
    near, far = (np.quantile(_gaps(colours[:-step], colours[step:]), 0.25) for step in (1, len(colours) // 2))
    return bool(len(colours) >= _FEWEST_TO_TELL_ORDER and near < _MAX_NEIGHBOURS_GAP * far)


def _gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(first - second).mean(axis=(1, 2, 3))

"""A network's output turned into boxes, for a whole batch on its device. Import it only in a child process."""

from typing import Any

import torch

from gunset.evaluation.nms import MIN_SCORE, MOST_CANDIDATES, NMS_IOU

_MOST_PAIRS = 2**24  # Of boxes whose overlap is worked out at once.


def best_boxes(output: Any, most: int, needs_nms: bool = True) -> tuple[Any, Any]:
    """Return each image's rows of `x1, y1, x2, y2, score, class`, best first, and how many of them are boxes.

    They are those that `nms.suppress` keeps.
    """
    if not needs_nms:
        return output[:, :most], (output[:, :most, 4] > MIN_SCORE).sum(1)
    scores, places = output[:, 4:].flatten(1), output.shape[2]
    counts = (scores > MIN_SCORE).sum(1).clamp(max=MOST_CANDIDATES)
    scores, order = scores.topk(max(1, int(counts.max())))
    centres, sides = output[:, :4].take_along_dim(order[:, None] % places, 2).transpose(1, 2).split(2, 2)
    rows = torch.cat([centres - sides / 2, centres + sides / 2, torch.stack([scores, order // places], 2)], 2)
    kept, unsettled, width = scores > MIN_SCORE, torch.arange(len(rows), device=rows.device), 128
    # No box is dropped for a worse one, so most images are settled by their best few.
    while len(unsettled):
        for some in unsettled.split(max(1, _MOST_PAIRS // min(width, rows.shape[1]) ** 2)):
            kept[some, :width] = _survivors(rows[some, :width])
        unsettled, width = ((counts > width) & (kept[:, :width].sum(1) < most)).nonzero()[:, 0], 3 * width
    first = (~kept).to(torch.uint8).argsort(dim=1, stable=True)[:, :most]
    return rows.take_along_dim(first[..., None], 1), kept.sum(1).clamp(max=most)


def overlaps(first: Any, second: Any) -> Any:
    """Return, image by image, the IoU of each box of `first` with each of `second`."""
    one, other = first[:, :, None], second[:, None]
    shared = (one[..., 2:4].minimum(other[..., 2:4]) - one[..., :2].maximum(other[..., :2])).clamp(min=0)
    shared = shared[..., 0] * shared[..., 1]
    own, others = ((boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1]) for boxes in (one, other))
    return shared / (own + others - shared + 1e-7)


def _survivors(rows: Any) -> Any:
    """Cluster-NMS (Zheng et al., arXiv 2005.03572), which ends at the same boxes as taking them one by one."""
    repeats = ((overlaps(rows, rows) > NMS_IOU) & (rows[:, :, None, 5] == rows[:, None, :, 5])).tril(-1)
    kept = real = rows[..., 4] > MIN_SCORE
    while True:
        for _ in range(4):  # Each look at the result waits for the device.
            before, kept = kept, real > (repeats & kept[:, None]).any(2)
        if torch.equal(before, kept):
            return kept

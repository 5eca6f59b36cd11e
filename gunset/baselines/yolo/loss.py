"""Ultralytics' detection loss in shapes that do not depend on the data, so that a GPU never waits for the host.

Import it only in a child process.
"""

from typing import Any

import torch
from torch.nn.functional import binary_cross_entropy_with_logits
from ultralytics.utils.metrics import bbox_iou
from ultralytics.utils.tal import bbox2dist, dist2bbox, make_anchors

_MOST_PAIRS = 2**25  # Of a true box and an anchor, at once.


class HeadLoss:
    """The loss of one head, with the settings of Ultralytics' `v8DetectionLoss` for it."""

    def __init__(self, criterion: Any, side_px: int) -> None:
        self._criterion, self._assigner, self._side_px = criterion, criterion.assigner, side_px
        maps = [criterion.proj.new_empty(0, 0, side_px // step, side_px // step) for step in map(int, criterion.stride)]
        self._points, self._strides = make_anchors(maps, criterion.stride.tolist())
        self._assign, self._weigh = self.assign, self.weigh
        self._gains = criterion.proj.new_tensor([criterion.hyp.box, criterion.hyp.cls, criterion.hyp.dfl])

    def __call__(self, distances: Any, logits: Any, targets: Any) -> Any:
        """Return the box, class and distance losses of the head's `boxes` and `scores`, given padded targets."""
        distances = distances.float().transpose(1, 2).unflatten(-1, (4, -1))
        logits = logits.float().transpose(1, 2)
        with torch.no_grad():
            boxes = self._decode(distances, self._points) * self._strides
            step = max(1, _MOST_PAIRS // (targets.shape[1] * len(self._points)))
            parts = map(self._assign, *(whole.split(step) for whole in (logits.sigmoid(), boxes, targets)))
            owners, weights = map(torch.cat, zip(*parts, strict=True))
            # Only these anchors can have a true box.
            chosen = weights.topk(min(weights.shape[1], self._assigner.topk * targets.shape[1]), sorted=False).indices
        return self._weigh(distances, logits, targets, owners, weights, chosen)

    def compile(self) -> None:
        self._assign, self._weigh = (torch.compile(part, dynamic=False) for part in (self.assign, self.weigh))

    def assign(self, scores: Any, boxes: Any, targets: Any) -> tuple[Any, Any]:
        """Return each anchor's row of `targets`, and the score that it should give that box, or else 0."""
        assigner, labels, truth = self._assigner, targets[..., :1].long(), targets[..., None, 1:]
        centres = (truth[..., :2] + truth[..., 2:]) / 2
        reach = (truth[..., 2:] - truth[..., :2]).clamp(min=assigner.stride_val) / 2
        inside = ((self._points * self._strides - centres).abs() < reach).all(-1) & (truth.sum(-1) > 0)
        overlap = bbox_iou(truth, boxes[:, None], xywh=False, CIoU=True)[..., 0].clamp(min=0) * inside
        fit = scores.transpose(1, 2).gather(1, labels.expand_as(overlap)) ** assigner.alpha * overlap**assigner.beta
        taken = _best(fit, assigner.topk, 2) * inside
        closest = torch.zeros_like(fit).scatter(1, overlap.argmax(1, keepdim=True), 1.0)
        taken = torch.where(taken.sum(1, keepdim=True) > 1, closest, taken)
        if assigner.topk2 != assigner.topk:
            taken = taken * _best(fit * taken, assigner.topk2, 2)
        fit = fit * taken
        scale = (overlap * taken).amax(2, keepdim=True) / (fit.amax(2, keepdim=True) + assigner.eps)
        return taken.argmax(1), (fit * scale).amax(1)

    def weigh(self, distances: Any, logits: Any, targets: Any, owners: Any, weights: Any, chosen: Any) -> Any:
        wanted = targets.take_along_dim(owners[..., None], 1)
        scores = (wanted[..., :1] == torch.arange(logits.shape[2], device=logits.device)) * weights[..., None]
        label = binary_cross_entropy_with_logits(logits, scores, reduction="none")
        if self._criterion.class_weights is not None:
            label = label * self._criterion.class_weights

        points, strides, weight = self._points[chosen], self._strides[chosen], weights.gather(1, chosen)[..., None]
        truth = wanted.take_along_dim(chosen[..., None], 1)[..., 1:] / strides
        distances = distances.gather(1, chosen[..., None, None].expand(-1, -1, *distances.shape[2:]))
        box = 1 - bbox_iou(self._decode(distances, points), truth, xywh=False, CIoU=True)
        if self._criterion.use_dfl:
            bins = self._criterion.proj
            shares = (1 - (bbox2dist(points, truth, len(bins) - 1)[..., None] - bins).abs()).clamp(min=0)
            distance = -(distances.log_softmax(-1) * shares).sum(-1)
        else:
            distance = (distances[..., 0] - bbox2dist(points, truth)).abs() * strides / self._side_px
        parts = torch.stack([(box * weight).sum(), label.sum(), (distance * weight).sum() / 4])
        return parts * self._gains / weights.sum().clamp(min=1)

    def _decode(self, distances: Any, points: Any) -> Any:
        expected = (distances.softmax(-1) * self._criterion.proj) if self._criterion.use_dfl else distances
        return dist2bbox(expected.sum(-1), points, xywh=False)


def _best(values: Any, count: int, axis: int) -> Any:
    return torch.zeros_like(values).scatter(axis, values.topk(count, axis).indices, 1.0)

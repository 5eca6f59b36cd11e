"""Non-maximum suppression."""

import cv2
import numpy as np

MIN_SCORE, NMS_IOU = 0.001, 0.7  # Ultralytics' settings for validation.
MOST_BOXES = 100  # COCO scores an image's best hundred.
MOST_CANDIDATES = 3000


def suppress(rows: np.ndarray, iou: float = NMS_IOU) -> np.ndarray:
    """Return the best rows of `x1, y1, x2, y2, score, class`, less those that repeat a better one of their class."""
    rows = rows[np.argsort(-rows[:, 4], kind="stable")[:MOST_CANDIDATES]]
    boxes = np.column_stack([rows[:, :2], rows[:, 2:4] - rows[:, :2]]).astype(float)
    # OpenCV keeps classes apart by shifting their boxes, which works only if no corner is negative.
    boxes[:, :2] -= boxes[:, :2].min(initial=0)
    kept = cv2.dnn.NMSBoxesBatched(boxes, rows[:, 4].astype(np.float32), rows[:, 5].astype(np.int32), 0, iou)
    return rows[np.asarray(kept, int)[:MOST_BOXES]]

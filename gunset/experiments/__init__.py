"""Plans, their runs and their scores: what `train`, `evaluate` and `build` share."""

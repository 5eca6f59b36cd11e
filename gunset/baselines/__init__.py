"""Training, detectors, distortions and scoring."""

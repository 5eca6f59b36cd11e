"""Training and running Ultralytics' YOLO detectors."""

"""Ultralytics used in its own way, in a child process."""


def predict(task, send):
    from ultralytics import YOLO

    weights, paths = task
    model = YOLO(weights)
    for path in paths:
        send(model.predict(path, conf=0.4, device="cpu", verbose=False)[0].boxes.data.numpy())


def save_untrained(task, send):
    import torch
    from ultralytics import YOLO

    names, folder = task
    for name in names:
        network = YOLO(f"{name}.yaml").model
        for key, tensor in network.state_dict().items():
            if key.endswith(".2.bias") and "cv3" in key:  # At its first biases, a network finds nothing at all.
                tensor.zero_()
        if name == "yolov10n":  # Saved like this, it has only the head that needs no NMS.
            network.end2end = True
            network.fuse(verbose=False)
        torch.save({"model": network, "train_args": {"imgsz": 64}}, folder / f"{name}.pt")

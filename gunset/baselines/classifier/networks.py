"""The four networks. Import it only in a child process."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from gunset.core.errors import GunsetError

DROPOUT = 0.25
_BLOCKS = ((32, 32), (64, 64), (128, 128), (32,))
_VGG16_UNITS = 4096
_MEAN_GREY, _GREY_SPREAD = 115, 58  # ImageNet's.


class _Standardise(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels

    def forward(self, crops: Any) -> Any:
        pixels = (crops[..., None].float() - _MEAN_GREY) / _GREY_SPREAD
        planes = pixels.expand(-1, -1, -1, self.channels).contiguous().permute(0, 3, 1, 2)
        return planes.clone(memory_format=torch.contiguous_format) if planes.is_mps else planes


def build_network(model: str, size_px: int, classes: int, normalised: bool = False) -> Any:
    """Return a network from a batch of square grey crops to each class's logit.

    `normalised` puts batch normalisation after a VGG's convolutions, for training; `folded` takes it out again.
    """
    if model == "vgg-like":
        return nn.Sequential(_Standardise(1), _vgg_like(size_px, classes, normalised))
    from torchvision import models

    if model == "vgg16":
        # torchvision's own head would stretch the last map to the 7×7 of a 224 px input.
        head = [nn.Flatten()]
        for inputs in (512 * (size_px // 32) ** 2, _VGG16_UNITS):
            head += [nn.Linear(inputs, _VGG16_UNITS), nn.ReLU(inplace=True), nn.Dropout(DROPOUT)]
        body = nn.Sequential()
        body.features = models.vgg.make_layers(models.vgg.cfgs["D"], batch_norm=normalised)
        body.head = nn.Sequential(*head, nn.Linear(_VGG16_UNITS, classes))
    else:
        body = models.get_model(model, zero_init_residual=True)
        body.fc = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(body.fc.in_features, classes))
    return nn.Sequential(_Standardise(3), body)


def _vgg_like(side_px: int, classes: int, normalised: bool) -> Any:
    layers, channels = [], 1
    for block in _BLOCKS:
        for place, width in enumerate(block):
            # With a block's second convolution unpadded, 144 px end as the paper's 8×8.
            layers += [nn.Conv2d(channels, width, 3, padding=1 - place), *[nn.BatchNorm2d(width)] * normalised]
            # Pooling before the ReLU gives the same values from a quarter of the work.
            layers += [*[nn.MaxPool2d(2)] * (place == len(block) - 1), nn.ReLU(inplace=True)]
            channels, side_px = width, side_px - 2 * place
        layers.append(nn.Dropout(DROPOUT))
        side_px //= 2
    last = nn.Linear(channels * side_px**2, classes)
    nn.init.zeros_(last.weight)
    return nn.Sequential(*layers, nn.Flatten(), last)


def measure_norms(network: Any, batches: Iterable[Any]) -> None:
    """Put the network in eval mode, with its batch normalisations set from these batches.

    What they gathered in training is wrong for use, since dropout was widening their inputs.
    """
    norms = [layer for layer in network.eval().modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        norm.train().reset_running_stats()
        norm.momentum = None  # Every batch counts alike.
    with torch.no_grad():
        for batch in batches if norms else ():
            network(batch)
    network.eval()


def folded(module: Any) -> Any:
    """Return a network in eval mode with each batch normalisation of a VGG merged into the convolution before it."""
    if not isinstance(module, nn.Sequential):
        return module
    layers: dict[str, Any] = {}
    for name, layer in module.named_children():
        if isinstance(layer, nn.BatchNorm2d):
            before = next(reversed(layers))
            layers[before] = nn.utils.fuse_conv_bn_eval(layers[before], layer)
        else:
            layers[str(len(layers)) if name.isdecimal() else name] = folded(layer)
    merged = nn.Sequential()
    for name, layer in layers.items():
        merged.add_module(name, layer)
    return merged


def load_imagenet(network: Any, model: str) -> None:
    """Give all but the network's head torchvision's ImageNet weights."""
    from torchvision import models

    try:
        state = models.get_model_weights(model).DEFAULT.get_state_dict(progress=False, check_hash=True)
    except (OSError, RuntimeError) as error:
        raise GunsetError(
            f"The ImageNet weights of {model} could not be downloaded; go online, "
            "or train from scratch with --no-pretrained (pretrained: false)."
        ) from error
    own = network[1].state_dict()
    network[1].load_state_dict(own | {name: state[name] for name in own.keys() & state.keys()})

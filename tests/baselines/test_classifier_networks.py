from urllib.error import URLError

import pytest
import torch
from torchvision import models

from gunset.baselines.classifier.networks import build_network, folded, load_imagenet, measure_norms
from gunset.core.errors import GunsetError


def parameters(network):
    return sum(tensor.numel() for tensor in network.parameters())


def noise(size_px):
    torch.manual_seed(0)
    return torch.randint(256, (4, size_px, size_px), dtype=torch.uint8)


def test_the_net_has_the_papers_337671_parameters_for_seven_classes():
    network = folded(build_network("vgg-like", 144, 7, normalised=True).eval())

    assert parameters(network) == parameters(build_network("vgg-like", 144, 7)) == 337_671
    assert network[1][:-2](network[0](noise(144))).shape == (4, 32, 8, 8)
    kinds = [type(layer).__name__ for layer in network[1]]
    assert [kinds.count(kind) for kind in ("Conv2d", "ReLU", "MaxPool2d", "Dropout")] == [7, 7, 4, 4]


@pytest.mark.parametrize("model", ["vgg-like", "vgg16", "resnet50", "resnet101"])
def test_what_is_saved_answers_as_the_network_that_was_trained(model):
    crops = noise(51)
    network = build_network(model, 51, 3, normalised=True)
    torch.nn.functional.cross_entropy(network(crops), torch.tensor([0, 1, 2, 0])).backward()
    torch.optim.SGD(network.parameters(), 0.01).step()
    measure_norms(network, [crops])
    with torch.device("meta"):
        plain = build_network(model, 51, 3)

    plain.load_state_dict(folded(network).state_dict(), assign=True)

    assert network(crops).std(dim=0).min() > 1e-4
    torch.testing.assert_close(plain.eval()(crops), network(crops), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("model", "head"), [("vgg16", "head."), ("resnet50", "fc.")])
def test_imagenet_weights_fill_all_but_the_head(monkeypatch, model, head):
    with torch.device("meta"):
        shapes, network = models.get_model(model).state_dict(), build_network(model, 48, 2)
    sevens = {name: torch.tensor(7.0).expand(tensor.shape) for name, tensor in shapes.items()}
    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", lambda *_, **__: sevens)
    state = network.to_empty(device="cpu")[1].state_dict()
    for tensor in state.values():
        tensor.zero_()

    load_imagenet(network, model)

    assert all(tensor.max() == (0 if name.startswith(head) else 7) for name, tensor in state.items())


def test_a_failed_download_names_the_remedy(monkeypatch):
    def offline(*_, **__):
        raise URLError("no route")

    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", offline)
    with pytest.raises(GunsetError, match="could not be downloaded; go online"):
        load_imagenet(None, "resnet101")

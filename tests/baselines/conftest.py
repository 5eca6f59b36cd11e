import pytest

import gunset
from gunset.baselines.inference.prediction import predict
from tests.baselines.fixtures import network_attempts  # noqa: F401


@pytest.fixture(scope="session")
def real_test(shared):
    return gunset.read(shared / "data/guns-knives-coco").boxed()


@pytest.fixture(scope="session")
def real_weights(shared):
    return shared / "detector/knife-pistol.pt"


@pytest.fixture(scope="session")
def real_predictions(real_test, real_weights):
    return predict(real_weights, real_test, allow_bfloat16=True).boxes["clean"]

import pytest

import gunset


@pytest.fixture(scope="session")
def real_test(shared):
    return gunset.read(shared / "data/guns-knives-yolo").boxed().by_split()["test"]


@pytest.fixture(scope="session")
def real_weights(shared):
    return shared / "detector/knife-pistol.pt"

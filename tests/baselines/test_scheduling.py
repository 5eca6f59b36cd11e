import os
import threading
import time
from functools import partial
from pathlib import Path

import psutil
import pytest
import torch

from gunset.baselines import scheduling
from gunset.baselines.scheduling import Place, train_all
from gunset.core import devices
from gunset.core.errors import GunsetError
from gunset.core.executor import using_workers
from gunset.core.processes import run_in_child

GIB = 2**30


@pytest.fixture
def gpus(monkeypatch):
    """The free bytes of each card of a mock machine with 16 cores."""
    free = {}
    monkeypatch.setenv("GUNSET_FAST_GPU", "1")
    monkeypatch.setattr(scheduling, "run_with_torch", lambda function, device: [free])
    with using_workers(16):
        yield free


@pytest.mark.parametrize(
    ("free_gib", "expected"),
    [
        ({"0": 80}, [Place("0", 4)] * 4),
        ({"0": 7}, [Place("0", 1)]),
        ({"0": 24, "1": 11}, [Place("0", 2), Place("0", 2), Place("1", 1)]),
    ],
)
def test_as_many_runs_train_at_once_as_the_gpus_have_room_for(gpus, free_gib, expected):
    gpus |= {gpu: free * GIB for gpu, free in free_gib.items()}
    together, places = threading.Barrier(len(expected), timeout=30), []

    def train(place):
        places.append(place)
        together.wait()

    train_all([train] * 2 * len(expected), None)

    assert sorted(places) == sorted(2 * expected)


def test_a_single_run_gets_every_named_gpu_and_a_cpu_takes_runs_in_turn(gpus):
    places = []

    train_all([places.append], "0,1")
    train_all([places.append] * 2, None)

    assert places == [Place("0,1"), Place(None), Place(None)]


def test_a_run_that_is_crowded_out_goes_on_alone_and_fails_only_if_it_never_fits(gpus):
    gpus["0"], tried = 80 * GIB, []

    def large(most_sharers, place):
        tried.append(place.sharers)
        if place.sharers > most_sharers:
            raise GunsetError("train failed with OutOfMemoryError: CUDA out of memory.")

    train_all([partial(large, 1), lambda place: None], None)

    assert tried == [2, 1]
    with pytest.raises(GunsetError, match="out of memory"):
        train_all([partial(large, 0), lambda place: None], None)


def test_without_the_switch_a_gpu_takes_runs_in_turn(gpus, monkeypatch):
    gpus["0"], places = 80 * GIB, []
    monkeypatch.delenv("GUNSET_FAST_GPU")

    train_all([places.append] * 2, "0")

    assert places == [Place("0")] * 2


def sleep_in_child(seconds, send):
    send(os.getpid())
    time.sleep(seconds)


def test_one_runs_error_stops_the_others(gpus, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
    gpus["0"], started, children = 80 * GIB, threading.Event(), []

    def endless(place):
        for child in run_in_child("tests.baselines.test_scheduling:sleep_in_child", 3600, tmp_path / "log"):
            children.append(child)
            started.set()

    def failing(place):
        started.wait()
        raise GunsetError("a bad setting")

    with pytest.raises(GunsetError, match="a bad setting"):
        train_all([endless, failing], None)
    assert [psutil.pid_exists(child) for child in children] == [False]


def test_a_gpu_that_pytorch_cannot_use_is_passed_over_or_refused_with_its_cause(monkeypatch):
    def ones(size, device):
        if device.index == 0:
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nand so on")
        return torch.tensor([1.0])

    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert devices.choose_device(None) == "1"
    with pytest.raises(GunsetError, match=r"cannot use GPU 0 \(CUDA error: no kernel image .* device\); install"):
        devices.choose_device("cuda:0")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert devices.choose_device(None) == "cpu"


def test_mps_gets_no_channels_last():
    layouts = [devices.fastest_layout(torch.device(name)) for name in ("mps", "cpu")]

    assert layouts == [torch.contiguous_format, torch.channels_last]

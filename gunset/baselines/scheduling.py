"""Training several runs at once: side by side on a GPU that has room for them, and spread over several."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import as_completed
from queue import SimpleQueue
from typing import Any, NamedTuple

from gunset.core.devices import choose_device, run_with_torch, torch_device, wants_fast_gpu
from gunset.core.errors import GunsetError
from gunset.core.executor import using_workers, worker_count
from gunset.core.processes import in_background

OUT_OF_MEMORY = "out of memory"  # PyTorch's words.
_MOST_SHARERS, _BYTES_OF_A_RUN, _CORES_OF_A_RUN = 4, 10 * 2**30, 2


class Place(NamedTuple):
    device: str | None
    sharers: int = 1  # How many runs are on that device.


Training = Callable[[Place], None]


def train_all(trainings: Sequence[Training], device: str | None) -> None:
    """A single training gets all the GPUs that `device` names, and several get one each.

    One that runs out of memory beside others goes on later with its GPU to itself, so sharing never shrinks a batch.
    """
    free_bytes = {}
    if wants_fast_gpu() and len(trainings) > 1 and device not in ("cpu", "mps"):
        (free_bytes,) = run_with_torch(f"{__name__}:free_bytes_in_child", device)
    if not free_bytes:
        for training in trainings:
            training(Place(device))
    elif crowded_out := _side_by_side(trainings, _places(free_bytes, len(trainings))):
        _side_by_side(crowded_out, [Place(gpu) for gpu in free_bytes])


def free_bytes_in_child(device: str | None, send: Callable[[Any], None]) -> None:
    import torch

    gpus = filter(str.isdecimal, choose_device(device).split(","))
    send({gpu: torch.cuda.mem_get_info(torch_device(gpu))[0] for gpu in gpus})


def _places(free_bytes: Mapping[str, int], runs: int) -> list[Place]:
    """Return a place on every GPU before a second one on any."""
    most = min(_MOST_SHARERS, worker_count() // _CORES_OF_A_RUN // len(free_bytes))
    rooms = {gpu: max(1, min(most, free // _BYTES_OF_A_RUN)) for gpu, free in free_bytes.items()}
    gpus = [gpu for turn in range(_MOST_SHARERS) for gpu, room in rooms.items() if turn < room][:runs]
    return [Place(gpu, gpus.count(gpu)) for gpu in gpus]


def _side_by_side(trainings: Sequence[Training], places: list[Place]) -> list[Training]:
    """Return those that ran out of memory beside others."""
    vacant, crowded_out = SimpleQueue[Place](), []
    for place in places:
        vacant.put(place)

    def train(training: Training) -> None:
        place = vacant.get()
        try:
            training(place)
        except GunsetError as error:
            if place.sharers == 1 or OUT_OF_MEMORY not in str(error):
                raise
            crowded_out.append(training)
        finally:
            vacant.put(place)

    with using_workers(max(1, worker_count() // len(places))), in_background(len(places)) as start:
        for finished in as_completed([start(train, training) for training in trainings]):
            finished.result()
    return crowded_out

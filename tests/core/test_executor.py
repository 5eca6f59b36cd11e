import os
import re
import time

import pytest

from gunset import GunsetError
from gunset.core.cache import compute_cached
from gunset.core.executor import map_items, using_workers
from gunset.core.files import new_folder
from tests.support import write_files


@pytest.fixture
def eager_pool(monkeypatch):
    monkeypatch.setattr("gunset.core.executor._TRIAL_S", 0)
    monkeypatch.setattr("gunset.core.executor._POOL_PAYS_AFTER_S", 0)
    with using_workers(2):
        yield


def test_long_work_moves_to_other_processes_and_keeps_its_order():
    with using_workers(2):
        results = list(map_items(lambda n: (time.sleep(0.1), n, os.getpid())[1:], range(24), ""))

    assert [n for n, _ in results] == list(range(24))
    assert {pid for _, pid in results} > {os.getpid()}


def test_a_worker_that_dies_costs_no_result(tmp_path, eager_pool):
    def square(number):
        if number == 7 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return number**2

    assert list(map_items(square, range(40), "")) == [number**2 for number in range(40)]
    assert (tmp_path / "died").exists()


def test_an_image_that_kills_every_worker_is_named(tmp_path, eager_pool):
    paths = [str(path) for path in sorted(write_files(tmp_path, {f"{n}.jpg": "" for n in range(6)}).iterdir())]

    with pytest.raises(GunsetError, match=re.escape(f"each time it was given {paths[2]};")):
        list(map_items(lambda path: path == paths[2] and os._exit(1), paths, ""))


def test_only_what_the_cache_lacks_is_computed_and_saved():
    class Cache(dict):
        def load(self, method, keys):
            return {key: self[key] for key in keys if key in self}

        def save(self, method, values):
            self.update(values)

    cache = Cache(a=b"kept")

    assert compute_cached(str.encode, {"a": "x", "b": "y"}, "m", cache, "") == {"a": b"kept", "b": b"y"} == cache


def test_a_folder_whose_writing_fails_never_appears(tmp_path):
    def fail_midway():
        with new_folder(tmp_path / "out") as folder:
            (folder / "half").touch()
            raise GunsetError("disk full")

    with pytest.raises(GunsetError):
        fail_midway()
    assert not list(tmp_path.iterdir())

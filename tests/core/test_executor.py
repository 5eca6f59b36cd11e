import os
import time

import pytest

from gunset import GunsetError
from gunset.core.cache import compute_cached
from gunset.core.executor import map_items, using_workers
from gunset.core.files import new_folder


def test_long_work_moves_to_other_processes_and_keeps_its_order():
    with using_workers(2):
        results = list(map_items(lambda n: (time.sleep(0.1), n, os.getpid())[1:], range(24), ""))

    assert [n for n, _ in results] == list(range(24))
    assert {pid for _, pid in results} > {os.getpid()}


def test_a_dead_worker_is_a_clear_error():
    parent = os.getpid()
    with using_workers(2), pytest.raises(GunsetError, match="worker process died"):
        list(map_items(lambda n: time.sleep(0.25) if os.getpid() == parent else os._exit(1), range(20), ""))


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

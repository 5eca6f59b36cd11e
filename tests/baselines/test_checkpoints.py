import pickle
import subprocess
import sys
from types import SimpleNamespace

import pytest

from gunset.baselines.yolo.checkpoints import Checkpoints
from gunset.core.errors import GunsetError


def test_a_gpus_process_gets_the_callbacks_and_stops_once_gunset_is_gone(tmp_path):
    kept, callbacks = Checkpoints(tmp_path, {}), {}
    kept.watch(SimpleNamespace(add_callback=callbacks.__setitem__))
    pickle.loads(pickle.dumps(callbacks))["on_train_batch_end"](None)
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        kept.owner = ended.pid

    with pytest.raises(SystemExit):
        pickle.loads(pickle.dumps(callbacks))["on_train_batch_end"](None)


def test_a_worse_epoch_does_not_replace_the_best(tmp_path):
    kept, file = Checkpoints(tmp_path, {}), tmp_path / "epoch.pt"

    for text, fitness in (("good", 0.5), ("worse", 0.4)):
        file.write_text(text)
        kept.keep_whole_copies(SimpleNamespace(best_fitness=0.5, fitness=fitness, best=file, last=file, stop=False))

    assert (kept.best.read_text(), kept.last.read_text(), kept.finished.exists()) == ("good", "worse", False)


def test_an_image_that_ultralytics_drops_stops_the_run(tmp_path):
    loader = SimpleNamespace(dataset=range(3))
    trainer = SimpleNamespace(train_loader=loader, test_loader=loader, args=SimpleNamespace(fraction=1.0))

    with pytest.raises(GunsetError, match="Ultralytics skipped"):
        Checkpoints(tmp_path, {"train": 4, "val": 3}).count_images(trainer)

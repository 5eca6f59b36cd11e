import os

import pytest

os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "GUNSET_FAST_GPU": "1"}


@pytest.fixture(scope="session")
def device():
    """A GPU where there is one."""
    import torch

    if not torch.cuda.is_available():
        return torch.device("cpu")
    torch.backends.cudnn.allow_tf32 = False
    return torch.device("cuda:0")

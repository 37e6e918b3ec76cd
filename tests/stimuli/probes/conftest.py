import numpy as np
import pytest
from skimage import data, transform


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.fixture(scope="session")
def photo():
    def resized(size):
        image = transform.resize((data.camera() / 255) ** 2.2, (size, size))
        return (0.1 + 0.8 * image).astype(np.float32)

    return resized

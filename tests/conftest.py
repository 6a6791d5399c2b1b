import hypothesis
import pytest
from support import SAMPLE, correlated, write

from rasterpca.io import tiling

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sample():
    return [str(SAMPLE / f"b{number}.tif") for number in (1, 2, 3, 4, 5, 7)]


@pytest.fixture
def small_chunks(monkeypatch):
    """Make a small raster take many chunks."""
    monkeypatch.setattr(tiling, "CHUNK_BYTES", 20_000)


@pytest.fixture
def scene():
    """The pixels of scene.tif, which this writes: four uint16 bands."""
    pixels = correlated(4, 70, 90).astype("uint16")
    write("scene.tif", pixels)
    return pixels

"""The examples in docstrings run in an empty folder that has the sample in data/."""

import shutil
from pathlib import Path

import pytest

import rasterpca


@pytest.fixture(autouse=True)
def _for_examples(request, doctest_namespace, tmp_path, monkeypatch):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace["rasterpca"] = rasterpca
        shutil.copytree(Path(__file__).parent / "data", tmp_path / "data")
        monkeypatch.chdir(tmp_path)

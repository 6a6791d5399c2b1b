"""The library as an editor and a caller see it, and the rules that keep its parts apart."""

import inspect
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import dask.array as da
import numpy as np
import pytest
from support import ROOT, refusal

import rasterpca
from rasterpca.engine.executor import Pass, Sink
from rasterpca.options import MethodName, ResourceKeywords, Resources

CALLS = [name for name in rasterpca.__all__ if name.islower() or name == "PCA"]


@pytest.mark.parametrize("name", CALLS)
def test_every_parameter_is_documented(name):
    call, reference = getattr(rasterpca, name), (ROOT / "docs/api.md").read_text("utf-8")
    described = inspect.getdoc(call).partition("Parameters\n")[2]
    assert f"`{name}(" in reference
    assert ">>>" in described
    for keyword in inspect.signature(call).parameters.keys() - {"resources"}:
        assert re.search(rf"^{keyword}\b", described, re.MULTILINE)
        assert re.search(rf"[`( ]{keyword}[`,=)]", reference)


def test_resource_keywords_are_the_resources():
    assert list(ResourceKeywords.__annotations__) == list(Resources.declared())


def test_a_type_checker_sees_options_and_results():
    api = pytest.importorskip("mypy.api")
    lines = {
        'rasterpca.run("a.tif", n_components=3, clouds="fit").pca.n_components_ + 1': False,
        'rasterpca.run("a.tif", n_component=3)': True,
        'rasterpca.run("a.tif", clouds="none")': True,
        'rasterpca.fit("a.tif", compress="zstd")': True,
        'rasterpca.stretch("a.tif", dtype="float64")': True,
        'rasterpca.PCA(3).fit(rasterpca.open_bands("a.tif"), thread=2)': True,
        'x: int = rasterpca.PCA(3).fit_transform(rasterpca.open_bands("a.tif"))': True,
    }
    Path("program.py").write_text("\n".join(["import rasterpca", *lines]))
    Path("mypy.ini").write_text(f"[mypy]\nmypy_path = {ROOT}\nfollow_imports = silent")
    printed = api.run(["program.py"])[0]
    assert [f"program.py:{n + 2}: error" in printed for n in range(len(lines))] == [*lines.values()]


@pytest.mark.parametrize(
    ("name", "keyword"),
    [("fit", "compress"), ("stretch", "dtype"), ("orient", "fit_mask"), ("open_bands", "cog")],
)
def test_an_option_of_another_command_is_refused(scene, name, keyword):
    with pytest.raises(rasterpca.OptionError, match=f"no option '{keyword}'"):
        getattr(rasterpca, name)("scene.tif", **{keyword: None})


@pytest.mark.parametrize(
    ("flags", "keywords", "in_shell", "in_python"),
    [
        (["-k", 9], {"n_components": 9}, "-k 9 is more", "n_components=9 is more"),
        (["--dtype", "input"], {"dtype": "input"}, "Add --reconstruct.", "Add reconstruct=True."),
        (["--invert-mask"], {"invert_mask": True}, "or --fit-mask.", "or fit_mask."),
        (["--mask", "a--cog.tif"], {"mask": "a--cog.tif"}, "a--cog.tif does", "a--cog.tif does"),
    ],
)
def test_an_error_names_the_flag_or_the_keyword(scene, flags, keywords, in_shell, in_python):
    with pytest.raises(rasterpca.RasterPCAError, match=re.escape(in_python)) as caught:
        rasterpca.run("scene.tif", **keywords)
    status = 2 if isinstance(caught.value, rasterpca.OptionError) else 1
    assert in_shell in refusal("scene.tif", *flags, status=status)


def test_fit_and_denoise_take_resources(scene):
    cube, passes = rasterpca.open_bands("scene.tif"), []
    resources = {"threads": 1, "memory": "300MB", "progress": lambda name, *_: passes.append(name)}
    rasterpca.PCA().fit(cube, **resources).partial_fit(cube, **resources)
    rasterpca.denoise(cube.values, **resources)
    assert passes == ["Measuring", "Measuring", "Measuring", "Computing"]


def test_only_a_methods_own_file_names_it():
    package = ROOT / "rasterpca"
    # The denoiser's model is a minimum noise fraction, of its own noise estimate.
    allowed = {package / "options/__init__.py", package / "core/denoise/denoiser.py"}
    for name in set(get_args(MethodName)) - {"pca"}:
        sources = (path for path in package.rglob("*") if path.suffix in (".py", ".html"))
        naming = {path for path in sources if f'"{name}"' in path.read_text("utf-8")}
        assert naming <= allowed
    files = {path.stem for path in (package / "core/methods").glob("[a-z]*.py")}
    assert files == set(get_args(MethodName))


def test_dask_starts_chunks_in_the_order_of_the_pixels():
    numbers, started = da.arange(120, chunks=1).reshape(1, 10, 12) + 0, []
    sink = Sink(
        lambda block: started.append(block.item()), numbers.map_blocks(np.copy), lambda *_: 0
    )
    Pass("Reading", Resources(threads=1), chunk_bytes=2**40).run([sink])
    assert started == list(range(120))


def test_importing_changes_no_logger():
    code = """
import logging, rasterio
def state():
    loggers = logging.root.manager.loggerDict
    return {name: getattr(one, "filters", ()) for name, one in loggers.items()}
import rasterpca
rasterpca.open_bands, rasterpca.Result
assert not any(filters for name, filters in state().items() if name.startswith("rasterio"))
"""
    subprocess.run([sys.executable, "-c", code], check=True)

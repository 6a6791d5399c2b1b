"""The program as a shell meets it: start-up, help, completion and the console."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import typer
from support import APP, cli, correlated, refusal, report, write

import rasterpca

COMMANDS = typer.main.get_command(APP).commands


def program(*arguments, flags=(), **environment):
    command = [sys.executable, *flags, "-m", "rasterpca", *arguments]
    return subprocess.run(command, capture_output=True, check=True, env=os.environ | environment)


def imported_by(*arguments):
    lines = program(*arguments, flags=["-X", "importtime"]).stderr.decode().splitlines()
    return {line.split("|")[-1].strip() for line in lines}


def test_help_imports_nothing_heavy():
    imported = imported_by("run", "--help")
    assert "typer" in imported
    assert not imported & {"numpy", "xarray", "dask", "rasterio", "rich"}


def test_only_orient_imports_scipy(scene):
    assert "scipy._lib" not in imported_by("run", "scene.tif")
    write("mask.tif", np.pad(np.ones((4, 9), "uint8"), 5))
    assert "scipy._lib" in imported_by("orient", "mask.tif", "-o", "objects")


def test_version():
    assert cli("--version").stdout == f"rasterpca {rasterpca.__version__}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_in_the_manual(command):
    docs = Path(__file__).parent.parent / "docs"
    manual = "".join(path.read_text("utf-8") for path in docs.glob("*.md"))
    shown = cli(command, "-h").stdout
    for option in COMMANDS[command].params[1:]:
        assert option.opts[0] in shown
        assert re.search(rf"[` ]{option.opts[0]}[` ]", manual)


@pytest.mark.skipif(not shutil.which("bash") or os.name == "nt", reason="needs bash")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("de", "denoise"),
        ("run --st", "--standardize"),
        ("run --scaling ''", "none whiten sqrt"),
        ("run a.tif --resampling l", "lanczos"),
    ],
)
def test_bash_completes(typed, offered):
    script = f"""
        eval "$(_RASTERPCA_COMPLETE=bash_source rasterpca)"
        COMP_WORDS=(rasterpca {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _rasterpca_completion rasterpca; echo "${{COMPREPLY[@]}}"
    """
    path = {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    found = subprocess.check_output(["bash", "-c", script], text=True, env=os.environ | path)
    assert found.strip() == offered


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "ascii"])
def test_console_that_lacks_the_characters(encoding):
    write("é.tif", correlated(2, 20, 20), attributes={"descriptions": ("λ 近赤外", "rød")})
    for command in ("info", "run"):
        printed = program(command, "é.tif", PYTHONIOENCODING=encoding).stdout.decode(encoding)
        assert "\\u8fd1" in printed


@pytest.mark.parametrize("option", ["-o", "--mask", "--fit-mask", "--model", "--bands", None])
def test_unset_variable(scene, option):
    refusal("scene.tif", *filter(None, [option]), "", status=2)


def test_repeated_options(scene):
    found = report("scene.tif", "--bands", "1", "--bands", "3,4", "--flip", "1", "--flip", "3")
    assert (len(found["bands"]), found["flip"]) == (3, [1, 3])
    twice = cli("run", "scene.tif", "--mask", "a.tif", "--mask", "b.tif")
    assert (twice.exit_code, "only once" in twice.stderr) == (2, True)


def test_output_named_as_gdal_tools_name_it(scene):
    assert refusal("scene.tif", "-o", "out.tif", status=2).endswith("Give -o out")


def test_ctrl_c_during_the_imports():
    code = """
import sys
def interrupt(event, arguments):
    if event == "import" and arguments[0] == "xarray":
        raise KeyboardInterrupt
sys.addaudithook(interrupt)
from rasterpca.cli import main
main()
"""
    result = subprocess.run([sys.executable, "-c", code, "run", "a.tif"], capture_output=True)
    assert (result.returncode, result.stderr.strip()) == (130, b"Interrupted.")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a full device")
@pytest.mark.parametrize(
    ("redirection", "status"), [(">&-", 0), ("<&- 2>&-", 0), ("2>/dev/full", 0), (">/dev/full", 1)]
)
def test_closed_or_full_stream_costs_no_result(scene, redirection, status):
    line = f'"$0" -m rasterpca run scene.tif --resolution 60 {redirection}'
    done = subprocess.run(["sh", "-c", line, sys.executable], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False)
    assert ("Standard output cannot be written" in done.stderr) == bool(status)
    assert Path("pca_out/pcs.tif").exists()


@pytest.mark.parametrize("bands", [9, 60])
def test_a_table_leaves_out_whole_columns(bands):
    write("a.tif", correlated(bands, 40, 40) * 1000)
    vectors = report("a.tif", "--method", "mnf", command="fit")["eigenvectors"]
    lines = cli("fit", "a.tif", "--method", "mnf", "--overwrite").stdout.splitlines()
    _, *numbers = next(line for line in lines if line.startswith("a_1 ")).split()
    assert numbers == [f"{vector[0]:.3g}" for vector in vectors[: len(numbers)]]
    assert max(map(len, lines)) <= 120
    said = any(f"{bands - len(numbers)} of the columns" in line for line in lines)
    assert said == (len(numbers) < bands)

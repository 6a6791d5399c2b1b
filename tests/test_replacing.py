"""What --overwrite may delete, jobs that share a folder, and results that meet their inputs."""

import json
import os
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import numpy as np
import pytest
from PIL import Image
from support import (
    TRANSFORM,
    Expected,
    cli,
    contents,
    correlated,
    opened,
    read,
    refusal,
    report,
    write,
    write_bands,
)

import rasterpca

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links or /proc")


@pytest.fixture
def scenes():
    for seed, name in enumerate(("east.tif", "west.tif")):
        write(name, correlated(3, 30, 30, seed))
    return "--scene", "east.tif", "--scene", "west.tif"


def test_inputs_that_bands_leaves_out_are_spared(scene):
    report("scene.tif", "--split")
    given = sorted(Path("pca_out").glob("pc?.tif"))
    report(*given, "--bands", "1-3")
    assert all(path.exists() for path in given)
    write("pca_out/pc1.tif", scene[0])
    assert "pc1.tif is an input" in refusal(*given, "--bands", "2-4", "--split", "--overwrite")


def test_an_empty_input_is_spared(scene):
    write("pca_out/pcs.tif", np.full((70, 90), np.nan))
    assert "pcs.tif is an input" in refusal("scene.tif", "pca_out/pcs.tif", "--overwrite")


def test_a_scene_outside_the_bounds_is_spared(scene):
    write("pca_out/scene/pcs.tif", scene, transform=TRANSFORM @ TRANSFORM.translation(900, 0))
    options = "--bounds", 500_010, 4_999_110, 500_910, 5_000_010, "--overwrite"
    line = refusal("--scene", "scene.tif", "--scene", "pca_out/scene/pcs.tif", *options)
    assert "pcs.tif is an input" in line


def test_the_archive_that_holds_an_input_is_spared(scene):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write("scene.tif")
    cube = rasterpca.open_bands("/vsizip/a.zip/scene.tif")
    with pytest.raises(rasterpca.OutputError, match="is an input"):
        rasterpca.write_raster(cube, "a.zip", overwrite=True)


def test_a_newer_result_in_a_scenes_folder_stays(scenes):
    report(*scenes)
    report("east.tif", "-o", "pca_out/east")
    newer = contents("pca_out/east")
    assert "holds a result of its own" in refusal(*scenes, "--overwrite")
    report("west.tif")
    assert contents("pca_out/east") == newer
    assert not Path("pca_out/west").exists()


def test_a_listed_file_that_was_replaced_since_stays(scene):
    report("scene.tif", "--split")
    shutil.copytree("pca_out", "copy", copy_function=shutil.copyfile)
    write("copy/pc2.tif", scene[0])
    report("scene.tif", "-o", "copy")
    assert {path.name for path in Path("copy").glob("*.tif")} == {"pcs.tif", "pc2.tif"}


def test_a_report_without_fingerprints_still_lists_its_files(scene):
    found = report("scene.tif", "--reconstruct")
    del found["fingerprints"]
    Path("pca_out/report.json").write_text(json.dumps(found))
    report("scene.tif")
    assert not Path("pca_out/reconstructed.tif").exists()


@posix_only
def test_no_link_is_followed_out_of_the_folder(scenes):
    report(*scenes)
    Path("pca_out/east").rename("elsewhere")
    Path("pca_out/east").symlink_to("../elsewhere")
    assert "east is a link" in refusal(*scenes, "--overwrite")
    report("west.tif")
    assert Path("elsewhere/pcs.tif").exists()


def test_only_our_own_picture_of_objects_is_removed():
    write("mask.tif", np.pad(np.ones((4, 9), "uint8"), 5))
    report("mask.tif", command="orient")
    report("mask.tif", "--no-plots", command="orient")
    assert not Path("pca_out/objects.png").exists()
    Image.new("L", (2, 2)).save("pca_out/objects.png")
    report("mask.tif", "--no-plots", command="orient")
    assert Path("pca_out/objects.png").exists()


@pytest.mark.parametrize(
    ("second", "successes"), [(rasterpca.denoise_files, 1), (rasterpca.run, 2)]
)
def test_jobs_that_end_together_leave_one_result(scenes, second, successes):
    for attempt in range(5):
        both_writing, folder = Barrier(2), Path(f"out{attempt}")

        def progress(name, done, total, barrier=both_writing):
            if (name, done) == ("Writing", total):
                barrier.wait(30)

        shared = {"overwrite": True, "plots": False, "progress": progress}
        with ThreadPoolExecutor(2) as pool:
            jobs = [
                pool.submit(rasterpca.run, "east.tif", folder, split=True, **shared),
                pool.submit(second, "west.tif", folder, **shared),
            ]
        assert sum(job.exception() is None for job in jobs) == successes
        found = json.loads((folder / "report.json").read_text())
        assert {path.name for path in folder.iterdir()} == set(found["files"])
        assert rasterpca.load_model(folder / "model.json").model.id == found["model_id"]
        for path in folder.glob("pc*.tif"):
            with opened(path) as dataset:
                assert dataset.tags()["RASTERPCA_MODEL"] == found["model_id"]


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs /proc")
def test_the_new_result_is_flushed_before_the_earlier_one_goes(scene, monkeypatch):
    flushed, fsync = {}, os.fsync

    def watched(descriptor):
        name = Path(os.readlink(f"/proc/self/fd/{descriptor}")).name
        flushed.setdefault(name, Path("pca_out/reconstructed.tif").exists())
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", watched)
    report("scene.tif", "--reconstruct")
    assert not flushed
    assert all(flushed[name] for name in report("scene.tif")["files"])


@pytest.mark.parametrize("by_shell", [False, True])
def test_results_beside_their_inputs_are_left_out(scene, by_shell):
    write_bands(scene)
    Path("scene.tif").unlink()
    for command in ("stretch", "run", "run", "stretch"):
        inputs = sorted(Path().glob("*.tif")) if by_shell else ["*.tif"]
        found = report(*inputs, "-o", ".", command=command)
        Expected(scene).check(found)
    assert found["notes"][0].startswith("Left out pcs.tif, stretch.tif")


def test_results_know_inputs_that_were_moved_or_changed(scene):
    files = write_bands(scene)
    rasterpca.write_raster(rasterpca.PCA().fit_transform(rasterpca.open_bands(files)), "pcs.tif")
    moved = [shutil.copy(file, f"moved_{file}") for file in files]
    assert len(rasterpca.info([*moved, "pcs.tif"])["bands"]) == 4
    write_bands(scene + 1)
    assert len(rasterpca.info([*files[1:], "pcs.tif"])["bands"]) == 3


def test_results_are_inputs_alone_and_beside_other_rasters(scene):
    files = write_bands(scene)
    report(*files)
    scores, others = read("pca_out/pcs.tif"), write_bands(scene[::-1] // 2, "other/b{}.tif")
    assert report("pca_out/pcs.tif", "-o", "a")["bands"] == ["PC1", "PC2", "PC3", "PC4"]
    assert len(report("pca_out/pcs.tif", *others, "-o", "a")["bands"]) == len(scores) + 4
    cube = rasterpca.open_bands(files)
    rasterpca.write_raster(cube[3] - cube[2], "index.tif")
    assert len(rasterpca.info([*files, "index.tif"])["bands"]) == 5


@pytest.mark.parametrize("output", ["http://127.0.0.1:9/out?sig=hunter2", "/vsimem/out"])
def test_output_must_be_on_this_machine(scene, output):
    line = refusal("scene.tif", "-o", output, status=2)
    assert "not a folder on this machine" in line
    assert "hunter" not in line
    with pytest.raises(rasterpca.OptionError, match="this machine"):
        rasterpca.write_raster(rasterpca.open_bands("scene.tif"), output)


@posix_only
@pytest.mark.parametrize("output", ["http:/127.0.0.1:9/out", "zip:out", "a?b#c!d"])
def test_a_folder_that_looks_like_a_url_is_a_folder(scene, output):
    assert cli("run", "scene.tif", "-o", output, "--cog").exit_code == 0
    assert read(Path(output, "pcs.tif").absolute()).shape == scene.shape


@pytest.mark.parametrize("text", ["{", '{"files": 3}'])
def test_a_damaged_report_is_replaced(scene, text):
    report("scene.tif")
    Path("pca_out/report.json").write_text(text)
    assert report("scene.tif")["n_pixels"] == scene[0].size

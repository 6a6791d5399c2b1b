"""A real scheduler and two worker processes, on loopback."""

import gc
import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import psutil
import pytest
import xarray as xr
from distributed import Client, Future, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from support import TILES, correlated, read, refusal, report, write

import rasterpca
from rasterpca.engine import runs

# distributed leaves sockets for the garbage collector when a worker dies.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as started:
        yield started
    gc.collect()  # here, where its leftovers are expected


@pytest.fixture
def local(small_chunks):
    """The result of a run in this process, on a scene of some fifty chunks."""
    pixels = correlated(40, 200, 250).astype("float32") / 7
    pixels[:, :50, :70] = np.nan
    write("scene.tif", pixels, **TILES)
    report("scene.tif", "-k", 5, "-o", "local")


def assert_same_as_local(folder):
    assert Path(folder, "model.json").read_bytes() == Path("local/model.json").read_bytes()
    assert_array_equal(read(f"{folder}/pcs.tif"), read("local/pcs.tif"))


def tasks_seen(cluster):
    return cluster.scheduler.n_tasks


def test_same_bits_as_a_local_run(cluster, local):
    before = tasks_seen(cluster)
    report("scene.tif", "-k", 5, "--scheduler", cluster.scheduler_address)
    assert_same_as_local("pca_out")
    assert tasks_seen(cluster) - before >= 2 * 56


@pytest.mark.parametrize("options", [[], ["-k", 3, "--method", "mnf"]])
def test_margins_reach_across_workers(cluster, local, options):
    report("scene.tif", *options, "-o", "here", command="denoise")
    report("scene.tif", *options, "--scheduler", cluster.scheduler_address, command="denoise")
    assert_array_equal(read("pca_out/denoised.tif"), read("here/denoised.tif"))


@pytest.mark.parametrize("during", ["Measuring", "Writing"])
def test_a_worker_is_killed_part_way(cluster, local, during):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        victims, in_flight = list(client.run(os.getpid).values())[:1], []

        def kill(name, done, total):
            in_flight.append(len(cluster.scheduler.tasks))
            if (name, done) == (during, 10):
                os.kill(victims.pop(), 9)

        rasterpca.run("scene.tif", n_components=5, progress=kill)
    assert not victims
    assert 0 < max(in_flight) < 30
    assert_same_as_local("pca_out")


def test_library_uses_the_active_client_but_sends_no_pixels(cluster, local):
    cube = rasterpca.open_bands("scene.tif")
    in_memory = cube.compute()
    with Client(cluster):
        before = tasks_seen(cluster)
        rasterpca.write_raster(rasterpca.PCA(5).fit_transform(in_memory), "here.tif")
        assert tasks_seen(cluster) == before
        pca = rasterpca.PCA(5).fit(cube)
        rasterpca.write_raster(pca.transform(cube), "there/pcs.tif")
        assert tasks_seen(cluster) > before
    pca.save("there/model.json")
    assert_same_as_local("there")


def test_a_workers_error_arrives_as_one_line(cluster, local):
    with open("scene.tif", "r+b") as file:
        file.seek(-20_000, os.SEEK_END)
        file.write(b"\xff" * 15_000)
    line = refusal("scene.tif", "--scheduler", cluster.scheduler_address)
    assert "scene.tif cannot be read" in line


@pytest.mark.parametrize("listens", [False, True])
@pytest.mark.parametrize("scheme", ["tcp", "http"])
def test_unreachable_scheduler(scene, listens, scheme):
    code = "from rasterpca import cli; from rasterpca.engine import cluster; "
    code += "cluster.CONNECT_SECONDS = 0.3; cluster.PATIENCE_SECONDS = 1; cli.main()"
    with socket.socket() as reserved:  # ours, and as silent as a dashboard is to a client
        reserved.bind(("127.0.0.1", 0))
        if listens:
            reserved.listen()
        address = f"{scheme}://127.0.0.1:{reserved.getsockname()[1]}"
        command = [sys.executable, "-c", code, "run", "scene.tif", "--scheduler", address]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, f"No dask scheduler answers at {address}" in line) == (1, True)


def test_description_of_a_vast_mosaic_is_small():
    bands = '<VRTRasterBand dataType="UInt16"/>' * 7
    Path("vast.vrt").write_text(
        f'<VRTDataset rasterXSize="100000" rasterYSize="100000">{bands}</VRTDataset>'
    )
    cube = rasterpca.open_bands("vast.vrt", nodata="none")
    scores = rasterpca.PCA(3).fit(correlated(7, 5, 5)).transform(cube)
    assert scores.data.npartitions < 30_000
    assert len(pickle.dumps(scores.data)) < 1_000_000


def test_undeclared_fill_comes_back_from_the_workers(cluster, small_chunks):
    pixels = correlated(3, 200, 250).astype("int16")
    pixels[:, 150:160, 70:90] = -9999
    options = write("scene.tif", pixels, **TILES), "--reconstruct", "--dtype", "input"
    local = report(*options, "-o", "local")
    assert report(*options, "--scheduler", cluster.scheduler_address)["notes"] == local["notes"]
    assert_same_as_local("pca_out")
    assert_array_equal(read("pca_out/reconstructed.tif"), pixels)


def stored(path):
    with xr.open_zarr(path) as dataset:
        return dataset.pcs.values


def test_workers_write_a_store_and_let_go_of_their_files(cluster, local, monkeypatch):
    monkeypatch.setattr(runs, "RUNS", 10)
    report("scene.tif", "-k", 5, "-o", "local")
    before, received, result = tasks_seen(cluster), [], Future.result

    def noting(future):
        received.append(len(cloudpickle.dumps(value := result(future))))
        return value

    monkeypatch.setattr(Future, "result", noting)
    with Client(cluster) as client:
        client.wait_for_workers(2)
        rasterpca.run("scene.tif", n_components=5, format="zarr", plots=False)
        for files in client.run(lambda: [f.path for f in psutil.Process().open_files()]).values():
            assert not [path for path in files if str(Path.cwd()) in path]
    assert Path("pca_out/model.json").read_bytes() == Path("local/model.json").read_bytes()
    assert_array_equal(stored("pca_out/pcs.zarr"), read("local/pcs.tif"))
    assert tasks_seen(cluster) - before == 2 * 10  # for 56 chunks
    assert sum(received[10:]) < 0.05 * read("local/pcs.tif").nbytes


def test_a_store_survives_a_lost_worker(cluster, local):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        victims = list(client.run(os.getpid).values())[:1]

        def kill(name, done, total):
            if (name, done) == ("Writing", 10):
                os.kill(victims.pop(), 9)

        rasterpca.run("scene.tif", n_components=5, format="zarr", progress=kill)
    assert not victims
    assert_array_equal(stored("pca_out/pcs.zarr"), read("local/pcs.tif"))


def test_a_failed_job_leaves_no_store(cluster, local):
    def interrupt(name, done, total):
        if (name, done) == ("Writing", 10):
            raise KeyboardInterrupt

    with Client(cluster) as client:
        with pytest.raises(KeyboardInterrupt):
            rasterpca.run("scene.tif", format="zarr", progress=interrupt)
        client.gather(client.map(abs, range(8)))  # which wait behind any task that is left
    assert not Path("pca_out").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_workers_that_cannot_see_the_folder_are_found_first(cluster, scene):
    before = tasks_seen(cluster)
    # This path is another folder in each process, as one on a local disk is on each machine.
    line = refusal(
        "scene.tif",
        "--format=zarr",
        "-o/proc/self/cwd/out",
        "--scheduler",
        cluster.scheduler_address,
    )
    assert "cannot write in /proc/self/cwd/out" in line
    assert tasks_seen(cluster) == before


@pytest.mark.parametrize("form", ["lazy", "persisted", "in memory"])
def test_commands_take_cubes_beside_a_cluster(cluster, local, form):
    cube = rasterpca.open_bands("scene.tif")
    with Client(cluster):
        cube = {"lazy": cube.copy, "persisted": cube.persist, "in memory": cube.compute}[form]()
        before = tasks_seen(cluster)
        rasterpca.run(cube, n_components=5, format="zarr", plots=False)
        assert (tasks_seen(cluster) == before) == (form == "in memory")
    assert_allclose(stored("pca_out/pcs.zarr"), read("local/pcs.tif"), atol=1e-4)

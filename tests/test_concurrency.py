"""Jobs beside other threads, and across a fork. Each runs in a process of its own."""

import os
import subprocess
import sys

import pytest
from support import TILES, correlated, write


def python(code, **environment):
    write("a.tif", correlated(6, 300, 300).astype("uint16"), **TILES)
    command = [sys.executable, "-W", "ignore", "-c", code]
    subprocess.run(command, check=True, timeout=120, env=os.environ | environment)


def test_calls_from_many_threads_leave_blas_as_it_was():
    code = """
import concurrent.futures, rasterpca, threadpoolctl
counts = lambda: [one["num_threads"] for one in threadpoolctl.threadpool_info()]
run = rasterpca.run
run("a.tif", "first")
before = counts()
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda number: run("a.tif", f"out{number}", plots=False), range(24)))
    assert counts() == before
"""
    python(code, OPENBLAS_NUM_THREADS="2")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_fork_while_another_thread_is_in_a_job():
    python("""
import faulthandler, multiprocessing, threading, time, rasterpca
def job(folder):
    rasterpca.run("a.tif", folder, overwrite=True, plots=False, resolution=45, resampling="cubic")
def busy():
    while not done.is_set():
        job("parent")
def child():
    faulthandler.dump_traceback_later(20, exit=True)
    job("child")
job("parent")
done = threading.Event()
thread = threading.Thread(target=busy)
thread.start()
try:
    for number in range(int(__import__("os").environ.get("FORKS", 12))):
        time.sleep(0.007 * (number % 12))
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        assert process.exitcode == 0
finally:
    done.set()
    thread.join()
""")


@pytest.mark.skipif(os.name == "nt", reason="the cluster's tests do not run there")
def test_jobs_mapped_over_a_cluster_of_threads():
    python("""
import distributed, rasterpca
def job(number):
    return rasterpca.run("a.tif", f"out{number}", plots=False).report["n_pixels"]
with distributed.Client(processes=False, threads_per_worker=2, dashboard_address=None) as client:
    assert client.gather(client.map(job, range(4))) == [300 * 300] * 4
""")

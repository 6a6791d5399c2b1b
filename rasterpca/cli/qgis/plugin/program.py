"""Runs rasterpca in a process of its own, so that its GDAL and NumPy never meet QGIS's."""

from __future__ import annotations

import json
import os
import re
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from threading import Thread
from typing import NamedTuple

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsProcessingException, QgsProcessingFeedback

INSTALLATION = json.loads(Path(__file__).with_name("rasterpca.json").read_text("utf-8"))
SETTING = "RASTERPCA_COMMAND"
POLL_SECONDS, CLEAN_UP_SECONDS = 0.1, 10


class Outcome(NamedTuple):
    """What a command printed, and the files that it wrote, by their names in its folder."""

    text: str
    files: list[str]


def run(words: list[str], feedback: QgsProcessingFeedback) -> Outcome:
    """Run a command, and pass on its progress and notes. Its error is raised."""
    with TemporaryFile() as printed, _start(words, printed.fileno()) as process:
        Thread(target=_stop_if_cancelled, args=(process, feedback), daemon=True).start()
        files, errors = _follow(process.stderr or (), feedback)
        if status := process.wait():
            cause = errors[-1] if errors else f"rasterpca ended with status {status}."
            raise QgsProcessingException("Cancelled." if feedback.isCanceled() else cause)
        printed.seek(0)
        return Outcome(printed.read().decode(errors="replace"), files)


def _start(words: list[str], output: int) -> subprocess.Popen[str]:
    chosen = ProcessingConfig.getSetting(SETTING)
    command = [str(chosen)] if chosen else INSTALLATION["command"]
    libraries = INSTALLATION["environment"]
    environment = {
        **os.environ,
        **(dict.fromkeys(libraries) if chosen else libraries),
        "PYTHONIOENCODING": "utf-8",
        "RASTERPCA_EVENTS": "1",
    }
    try:
        return subprocess.Popen(
            [*command, *words],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            env={name: value for name, value in environment.items() if value is not None},
            encoding="utf-8",
            errors="replace",
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise QgsProcessingException(
            f"{command[0]} cannot be run ({error.strerror}). Choose the rasterpca program in "
            "Settings > Options > Processing > Providers > rasterpca."
        ) from None


def _follow(lines: Iterable[str], feedback: QgsProcessingFeedback) -> tuple[list[str], list[str]]:
    """Pass on the lines of standard error.

    Returns the files that they announce, and their errors or, with none, any unexpected lines.
    """
    files, errors, others, step = [], [], [], ""
    for line in filter(None, map(str.strip, lines)):
        kind, _, text = line.partition(": ")
        if progress := re.fullmatch(r"Progress: (\d+)/(\d+) (.*)", line):
            if step != progress[3]:
                feedback.setProgressText(step := progress[3])
            feedback.setProgress(100 * int(progress[1]) / int(progress[2]))
        elif kind == "Note":
            feedback.pushInfo(line)
        elif kind == "File":
            files.append(text)
        elif kind == "Error":
            errors.append(text)
        else:
            feedback.pushConsoleInfo(line)
            others.append(line)
    return files, errors or others


def _stop_if_cancelled(process: subprocess.Popen[str], feedback: QgsProcessingFeedback) -> None:
    """Asks first, so that rasterpca can remove its unfinished files."""
    while process.poll() is None:
        is_cancelled = feedback.isCanceled()
        if is_cancelled:
            process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(CLEAN_UP_SECONDS if is_cancelled else POLL_SECONDS)
        if is_cancelled:
            process.kill()

import contextlib
import os
import subprocess
import sys
import threading

import pytest

import valvewatch
from pipeline.jobs.monitoring import autosave
from tests import released
from tests.monitored import plant as fitted_plant
from tests.servers import kafka, mosquitto, postgres, receiver, wait_until  # noqa: F401


@pytest.fixture
def plant():
    return fitted_plant()


@pytest.fixture
def store(plant, tmp_path):
    return plant.fill(tmp_path / "store")


@pytest.fixture(params=["sqlite", "postgresql"])
def stored_by(request, tmp_path):
    """Gives a release's store, not yet opened, in each kind of database."""

    def unpack(release):
        store = release.unpack(tmp_path)
        if request.param == "sqlite":
            return store
        return released.copy_to(store, request.getfixturevalue("postgres").new_database())

    return unpack


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    for name, value in {"AFTER_EVENT": (0, 0), "ROUTINE": (0, 0), "REFRESH": 0}.items():
        monkeypatch.setattr(autosave, name, value)


@pytest.fixture
def piped(monkeypatch, tmp_path):
    """Gives the events of a monitor that reads these lines to their end."""

    def run(lines, store, **options):
        (tmp_path / "piped").write_bytes(b"".join(lines))
        with (tmp_path / "piped").open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            return list(valvewatch.monitor("-", store, **options))

    return run


class Running:
    """A monitor on a thread."""

    def __init__(self, source, store, pipe, **options):
        self.events, self.error, self.pipe, self._stop = [], None, pipe, threading.Event()
        self._events = valvewatch.monitor(source, store, stop=self._stop, **options)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def send(self, lines):
        self.pipe.write(b"".join(lines))
        self.pipe.flush()

    def wait_for(self, count):
        wait_until(lambda: len(self.events) >= count or self.error, 90)
        assert not self.error
        return self.events

    def stop(self):
        self._stop.set()
        self._thread.join()
        self.pipe.close()

    def _run(self):
        try:
            for event in self._events:
                self.events.append(event)
        except Exception as error:
            self.error = error


@pytest.fixture
def running(monkeypatch):
    def start(store, source="-", **options):
        out, into = os.pipe()
        monkeypatch.setattr(sys, "stdin", stack.enter_context(os.fdopen(out)))
        pipe = stack.enter_context(os.fdopen(into, "wb"))
        stack.callback((monitor := Running(source, store, pipe, **options)).stop)
        return monitor

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture
def command():
    """Starts `valvewatch` as a process, with pipes for whatever is not given."""

    def start(*words, **streams):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        words = [sys.executable, "-m", "valvewatch", *map(str, words)]
        process = stack.enter_context(subprocess.Popen(words, **pipes))
        stack.callback(process.kill)
        return process

    with contextlib.ExitStack() as stack:
        yield start

"""Spreads a fleet over the workers of a Dask cluster, which read the files themselves."""

import logging
import os
import pickle
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from connectors.account import Account
from connectors.files import Files
from pipeline.compiled import Array
from pipeline.errors import InputError
from pipeline.jobs.training.fleet import Job, for_each_valve
from pipeline.roles import TagUse
from valvewatch import dealing

Result = TypeVar("Result")
Task = Callable[[Files], Result]
PATIENCE = 10.0  # seconds to wait for the scheduler, and then for a first worker
RESTART = 120.0  # seconds to wait for a worker, when all have gone in the middle of a job
log = logging.getLogger(__name__)


class ClusterError(OSError):
    """The cluster cannot do the job. The message says what to change."""


class Cluster:
    """Tasks have no effect but their result, so Dask may run those of a lost worker again."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._await_worker(PATIENCE)
        # What is sent here is from the standard library, so that any Python can answer.
        own = version("valvewatch")
        try:
            found = {address: client.run_on_scheduler(version, "valvewatch")}
        except ImportError as error:
            found = {address: error}
        for name, theirs in (found | self._ask(version, "valvewatch")).items():
            if theirs != own:
                has = f"valvewatch {theirs}" if isinstance(theirs, str) else "no valvewatch"
                raise ClusterError(f"{name} has {has}; install {own} on the whole cluster")

    def portions(self, together: Array) -> list[Array]:
        """Cut a fleet into one portion for each thread, as portions may all need the same files."""
        return dealing.portions(together, sum(self._client.nthreads().values()))

    def map(
        self, tasks: Sequence[Task[Result]], uses: Sequence[Sequence[TagUse]], files: Files
    ) -> Iterator[Result]:
        """Yield what each task makes of the files that have its `uses`, in order.

        It leaves the account in `files`.
        """
        for path in files.paths:
            self.require(path)
        log.info("Portions of valves sent to %s: %d.", self._address, len(tasks))
        dealt = files.divisible and len(tasks) > 1
        parts = self._deal(files, uses) if dealt else [files] * len(tasks)
        accounts = []
        for result, account in self._submit(zip(tasks, parts, strict=True)):
            accounts.append(account)
            if len(accounts) == len(tasks):
                files.account = dealing.total(accounts, files.paths) if dealt else account
            yield result

    def for_each_valve(
        self, files: Files, uses: Sequence[TagUse], job_for: Callable[[str], Job[Result]]
    ) -> Iterator[Result]:
        """Yield the results in order of name."""
        own: dict[str, list[TagUse]] = defaultdict(list)
        for use in uses:
            own[use.valve].append(use)
        names = sorted(own)
        portions = [[names[n] for n in some] for some in self.portions(np.arange(len(names)))]
        wanted = [[use for valve in portion for use in own[valve]] for portion in portions]
        jobs = ({valve: job_for(valve) for valve in portion} for portion in portions)
        tasks = [partial(_do_jobs, *pair) for pair in zip(jobs, wanted, strict=True)]
        for results in self.map(tasks, wanted, files):
            yield from results

    def require(self, path: Path) -> None:
        """Refuse a file that some worker lacks, or has in another size."""
        size = path.stat().st_size
        for worker, theirs in self._ask(os.path.getsize, str(path)).items():
            # A log may have grown meanwhile.
            if isinstance(theirs, Exception) or not size <= theirs <= path.stat().st_size:
                fault = "cannot see" if isinstance(theirs, Exception) else "has another"
                raise ClusterError(
                    f"worker {worker} {fault} {path}; share its folder with every worker, "
                    "under the same path"
                )

    def _deal(self, files: Files, uses: Sequence[Sequence[TagUse]]) -> list[Files]:
        """Have each file looked into by one worker, and give each portion those that it needs."""
        runs = (files.part(files.paths[first :: len(uses)]) for first in range(len(uses)))
        looked = self._submit((dealing.contents_of, run) for run in runs)
        contents = {path: own for found, _ in looked for path, own in found.items()}
        dealt = dealing.deal(((path, contents[path]) for path in files.paths), uses)
        return [files.part(paths) for paths in dealt]

    def _submit(
        self, work: Iterable[tuple[Task[Result], Files]]
    ) -> Iterator[tuple[Result, Account]]:
        # As bytes, or Dask would search every model for tasks of its own.
        sent = [pickle.dumps(one) for one in work]
        with warnings.catch_warnings():
            # Dask would have them scattered, but then they would be lost with their worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = self._client.map(_run, sent, expected=version("valvewatch"), pure=False)
        return map(self._result, futures)

    def _ask(self, function: Callable[[str], object], argument: str) -> dict[str, Any]:
        answers = self._client.run(function, argument, on_error="return")
        # A worker that has just died fails with no error of the question's own.
        return {
            worker: answer
            for worker, answer in answers.items()
            if not isinstance(answer, OSError) or answer.filename
        }

    def _result(self, future: Any) -> Any:
        while True:
            try:
                result, account, said = future.result(timeout=PATIENCE)
                break
            except TimeoutError:
                if future.status == "error":
                    raise
                self._await_worker(RESTART)
        for logger, message in said:
            logging.getLogger(logger).warning("%s", message)
        return result, account

    def _await_worker(self, seconds: float) -> None:
        try:
            self._client.wait_for_workers(1, timeout=seconds)
        except TimeoutError:
            raise ClusterError(
                f"the cluster has no workers; start some with `dask worker {self._address}`"
            ) from None


@contextmanager
def connect(address: str | None) -> Iterator[Cluster | None]:
    """Give the cluster whose scheduler is at `address`, if there is an address."""
    if address is None:
        yield None
        return
    if not find_spec("distributed"):
        raise ClusterError("--cluster needs an extra: pip install '.[cluster]'")
    import distributed
    from distributed.comm.addressing import get_address_host_port
    from distributed.comm.core import CommClosedError

    dask: Any = distributed
    try:
        get_address_host_port(address, strict=False)
    except ValueError:
        raise InputError(f"--cluster {address!r} is not an address like tcp://host:8786") from None
    try:
        client = dask.Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, RuntimeError, TypeError) as error:  # the last two, for want of certificates
        raise ClusterError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    chatter = logging.getLogger("distributed.client")
    level = chatter.level
    chatter.setLevel(logging.CRITICAL)  # it logs tracebacks for what is explained below
    try:
        yield Cluster(client, address)
    except dask.KilledWorker as error:
        raise ClusterError(
            f"{error.allowed_failures + 1} workers died on the same portion of valves; "
            "see their logs, and whether they have enough memory"
        ) from error
    except (CancelledError, CommClosedError) as error:
        raise ClusterError(f"lost the Dask scheduler at {address}") from error
    finally:
        client.close()
        chatter.setLevel(level)


class _Warnings(logging.Handler):
    """What one task warns of, which the user would not see in the worker's log."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.said: list[tuple[str, str]] = []
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.said.append((record.name, record.getMessage()))


def _run(sent: bytes, expected: str) -> tuple[Any, Account, list[tuple[str, str]]]:
    if (own := version("valvewatch")) != expected:
        raise ClusterError(f"a worker with valvewatch {own} has joined; install {expected} on it")
    task, files = pickle.loads(sent)
    logging.getLogger("pipeline").addHandler(heard := _Warnings())
    try:
        return task(files), files.account, heard.said
    finally:
        logging.getLogger("pipeline").removeHandler(heard)


def _do_jobs(jobs: Mapping[str, Job[Result]], uses: Sequence[TagUse], files: Files) -> list[Result]:
    return list(for_each_valve(files, uses, jobs.__getitem__, few=len(jobs)))

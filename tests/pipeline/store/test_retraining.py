import subprocess
import sys

import pytest

from pipeline.errors import StoreError
from pipeline.store.database import Store
from pipeline.store.retraining import LOCK, retraining_alone
from tests.servers import wait_until

# It takes the lock itself, as retraining is slow to import.
HOLDER = f"""
import sys
from pipeline.store.database import Store
with Store(sys.argv[1]) as store, store.holding({LOCK}):
    print("held", flush=True)
    sys.stdin.read()
"""


def is_free(store):
    try:
        with retraining_alone(store):
            return True
    except StoreError:
        return False


def test_a_second_run_is_refused_and_writers_are_not(location):
    with Store(location, create=True) as store, Store(location) as other:
        with retraining_alone(store), other.writing():
            pass
        with (
            retraining_alone(store),
            pytest.raises(StoreError, match="already running"),
            retraining_alone(other),
        ):
            pass
        assert is_free(other)


def test_a_kill_frees_the_lock(location):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        Store(location, create=True) as store,
        subprocess.Popen([sys.executable, "-c", HOLDER, location], **pipes) as holder,
    ):
        assert holder.stdout.readline().strip() == b"held"
        assert not is_free(store)
        holder.kill()
        assert wait_until(lambda: is_free(store))

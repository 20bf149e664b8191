"""Calling a function in a fresh interpreter, for a forked process whose inherited libraries cannot run."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any

import cloudpickle


class WorkerProcess:
    """A subprocess that applies `function` to each argument, and exits when its parent does.

    Unlike a `multiprocessing` process, it does not import `__main__`, and a daemonic process can start it.
    """

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._lock = threading.Lock()
        self._connection, worker_connection = Pipe()
        with worker_connection:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(worker_connection.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[worker_connection.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            )
        self._connection.send_bytes(cloudpickle.dumps(function))

    def call(self, argument: Any) -> Any:
        """Return `function(argument)`.

        Raises:
            ChildProcessError: The worker has exited. It writes its traceback to standard error.
        """
        with self._lock:
            try:
                self._connection.send(argument)
                return self._connection.recv()
            except BaseException as error:
                # Close the connection, so that a later call cannot receive the interrupted call's result.
                self._connection.close()
                if isinstance(error, EOFError | OSError):
                    raise ChildProcessError(f"The worker process {self._process.pid} has exited.") from error
                raise


def _serve_calls(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent process handles SIGINT.
    try:
        function = pickle.loads(connection.recv_bytes())
        while True:
            connection.send(function(connection.recv()))
    except EOFError, ConnectionError:
        return


if __name__ == "__main__":
    _serve_calls(Connection(int(sys.argv[1])))

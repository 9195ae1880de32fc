"""Child processes for the tests and benchmarks of real servers. Each is ended, with its children, by its group id."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SERVERS = ROOT / "examples/servers"


def until(condition, timeout=60, explain=lambda: ""):
    """The first true value of `condition()`. It polls, since another process announces nothing."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s\n{explain()}"
        time.sleep(0.02)
    return value


class Process(subprocess.Popen):
    """A child whose error output is kept in `log`. With `talk`, its input and output are pipes."""

    def __init__(self, *command, env=None, talk=False, **options):
        self._log = tempfile.NamedTemporaryFile(prefix="ldai-log-")  # noqa: SIM115  (it lasts as long as this does)
        super().__init__(
            [str(word) for word in command],
            stdin=subprocess.PIPE if talk else subprocess.DEVNULL,
            stdout=subprocess.PIPE if talk else self._log,
            stderr=self._log,
            env={**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1", **(env or {})},
            text=True,
            start_new_session=True,
            **options,
        )

    @property
    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def read(self):
        """The next line of its output, as JSON."""
        line = self.stdout.readline()
        assert line, f"it ended without another line:\n{self.log}"
        return json.loads(line)

    def tell(self, value=None):
        print(json.dumps(value), file=self.stdin, flush=True)

    def end(self, number=signal.SIGTERM):
        """Send a signal, and wait for the exit status."""
        self.send_signal(number)
        return self.wait(60)

    @contextlib.contextmanager
    def stopped(self):
        """It gets no CPU inside this block."""
        os.killpg(self.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self.pid, signal.SIGCONT)

    def __exit__(self, *error):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        if error[0]:
            print(f"The log of {self.args[:4]}:\n{self.log[-5000:]}", file=sys.stderr)
        super().__exit__(*error)


def python(*arguments, **options):
    return Process(sys.executable, *arguments, **options)


@contextlib.contextmanager
def web_server(command, env):
    """A process for `command` with "{fd}" a listening socket, so requests wait for its start. It has `url`."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        words = command.format(fd=listener.fileno()).split()
        server = python("-m", *words, env=env, cwd=SERVERS, pass_fds=[listener.fileno()])
        server.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    with server:
        yield server


# Building one loads the system's certificates, which takes longer than a request.
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ask(server, user, question="Where is my order?"):
    """One request to an app of examples/servers."""
    query = urllib.parse.urlencode({"user": user, "question": question})
    with _DIRECT.open(f"{server.url}/ask?{query}", timeout=60) as response:
        return json.load(response)


@contextlib.contextmanager
def running_redis(port=None):
    """A process with `url` and `port`. Without the program it skips the test, or fails it where CI=true."""
    if not shutil.which("redis-server"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("redis-server is not on PATH")
    if port is None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
    options = ("--bind", "127.0.0.1", "--port", port, "--save", "")
    with tempfile.TemporaryDirectory() as folder, Process("redis-server", *options, cwd=folder) as server:
        until(lambda: "Ready to accept" in server.log or server.poll() is not None)
        assert server.poll() is None, server.log
        server.port, server.url = port, f"redis://127.0.0.1:{port}"
        yield server

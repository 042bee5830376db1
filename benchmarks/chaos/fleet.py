"""The `phasegate worker` processes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from .waiting import until

MODULE = f"{__package__}.worker"


class Worker(subprocess.Popen):
    def __init__(self, folder, number, release, *options):
        self.release, self.log = release, folder / f"worker-{number}.log"
        command = [sys.executable, "-m", MODULE, "worker", *options]
        env = {**os.environ, "CHAOS_FOLDER": str(folder), "CHAOS_RELEASE": str(release)}
        with self.log.open("w") as log:
            super().__init__(command, env=env, stderr=log, cwd=Path(__file__).parents[2])

    def is_ready(self):
        assert self.poll() is None, self.log.read_text()
        return "Working on" in self.log.read_text()

    def freeze(self):
        self.send_signal(signal.SIGSTOP)
        os.waitpid(self.pid, os.WUNTRACED)

    def thaw(self):
        self.send_signal(signal.SIGCONT)


class Fleet:
    """Any worker that is left at the end of a `with` block is killed."""

    def __init__(self, folder, url, concurrency, workflow="workflow"):
        self.folder = folder
        self.options = f"{MODULE}:{workflow}", "--store", url, "--concurrency", str(concurrency)
        self.working, self.retired, self.killed = [], [], []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in (*self.working, *self.retired):
            worker.kill()
            worker.wait()

    async def hire(self, release):
        number = len(self.working) + len(self.retired) + len(self.killed)
        self.working.append(worker := Worker(self.folder, number, release, *self.options))
        await until(worker.is_ready)

    def kill(self, worker):
        self.working.remove(worker)
        self.killed.append(worker)
        worker.kill()
        worker.wait()

    def retire(self, worker):
        self.working.remove(worker)
        self.retired.append(worker)
        worker.terminate()

    async def drained(self):
        await until(lambda: all(worker.poll() is not None for worker in self.retired))

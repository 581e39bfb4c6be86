"""A C program that calls libkcache: the other end of tests/programs/job.c."""

import json
import os
import subprocess
from types import SimpleNamespace

from support import process
from support.kernels import stored_value
from support.paths import built

CUBIN, PTX, LTOIR = 1, 2, 3
NO_FALLBACK = 1


def request(source, call="compile", **fields):
    """The fields are those of kcache_request, with `headers` as a dict. arch=None leaves the GPU unnamed."""
    return {"call": call, "source": source, "arch": "sm_80", **fields}


def _decode(fields):
    if "origin" in fields:
        return SimpleNamespace(**fields | {"image": fields["image"] and bytes.fromhex(fields["image"])})
    return fields


class Job:
    """With no daemon, it has a socket where nobody listens. The other arguments are those of process.start()."""

    def __init__(self, daemon=None, env=None, **arguments):
        env = ({"KCACHE_SOCKET": daemon.socket} if daemon else {}) | (env or {})
        self.process = process.start(
            os.environ.get("KCACHE_TEST_JOB") or built("tests/job"), env=env, stdin=subprocess.PIPE, **arguments
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            outcome = process.finish(self.process)
            assert (outcome.stdout, outcome.stderr) == ("", ""), "The library printed something."

    def kill(self):
        self.process.kill()
        process.finish(self.process, status=None)

    def send(self, call):
        self.process.stdin.write(json.dumps(call).encode() + b"\n")
        self.process.stdin.flush()

    def receive(self):
        line = self.process.stdout.readline()
        assert line, f"The job died: {process.finish(self.process, status=None)}"
        return json.loads(line, object_hook=_decode)

    def call(self, call):
        self.send(call)
        return self.receive()

    def compile(self, source, **fields):
        return self.call(request(source, **fields))

    def value(self, source, **fields):
        """Where the answer for a fresh_kernel() came from, and the constant that it stores."""
        result = self.compile(source, emit=PTX, **fields)
        assert result.status == "ok", result
        return result.origin, stored_value(result.image)

    def plan(self, **fields):
        return self.call(request(None, "plan", **fields))

    def load(self, source, **fields):
        return self.call(request(source, "load", **{"arch": None} | fields))

    def batch(self, requests):
        """The status of the call, and the results."""
        answer = self.call({"call": "batch", "requests": requests})
        return answer["status"], answer["results"]

    def init_cuda(self):
        assert self.call({"call": "cuda"}) == 0

    def use_device(self, device):
        assert self.call({"call": "cuda", "device": device}) == 0

    def spawn(self, calls):
        self.call({"call": "spawn", "calls": calls})

    def join(self):
        """For each thread that was spawned, the answers to its calls."""
        return self.call({"call": "join"})

    def fork(self, parent, child):
        """The parent's answers and the child's."""
        return self.call({"call": "fork", "parent": parent, "child": child})

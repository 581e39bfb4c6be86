"""kcachectl why."""

import re

import pytest

from support import wire
from support.kernels import fresh_kernel
from support.paths import write


@pytest.fixture
def name(tmp_path):
    """A program name that no other test uses."""
    return f"k{tmp_path.name}.cu"


def causes(daemon, name):
    (miss,) = daemon.ctl.json("why", name, "--last", "1")["misses"]
    return [(cause["kind"], cause["message"]) for cause in miss["causes"]]


def test_it_names_what_differs_from_the_nearest_earlier_request(daemon, name):
    def miss(*words, options=("-DN=1",)):
        assert daemon.ctl.compile(name, *words, options=["-Ifirst", "-Isecond", *options])["cache"] == "miss"
        return causes(daemon, name)

    write("second/value.h", "#define VALUE 1\n")
    write(name, fresh_kernel("VALUE + N", before='#include "value.h"'))
    assert [kind for kind, _ in miss()] == ["new"]
    assert miss(options=["-DN=2"]) == [("option", "The option -DN=1 became -DN=2.")]
    assert miss(options=["-DN=1", "--use_fast_math"]) == [("option", "The option --use_fast_math was added.")]
    assert miss("--arch", "sm_86") == [("option", "The option -arch=sm_80 became -arch=sm_86.")]
    assert miss("--toolkit", "12.4") == [("toolkit", "It was for another toolkit: NVRTC 12.4, where it had been 13.4.")]

    write("second/value.h", "#define VALUE 2\n")
    assert miss() == [("header", "The header value.h (in include folder 2) changed.")]
    write("first/value.h", "#define VALUE 2\n")
    assert miss() == [("header", "The header value.h (in include folder 1) was not there before.")]
    write(name, fresh_kernel("VALUE - N", before='#include "value.h"'))
    assert miss() == [("source", "The source changed.")]
    assert "The source changed." in daemon.ctl("why", name).stdout


def test_it_tells_when_the_very_request_was_evicted(daemon, name):
    key = daemon.ctl.compile(write(name, fresh_kernel()))["key"]
    daemon.ctl("evict", key)
    daemon.ctl.compile(name)
    ((kind, message),) = causes(daemon, key[:12])
    assert kind == "evicted" and re.search(r"by `kcachectl evict` at \d{4}-\d\d-\d\d \d\d:\d\d:\d\d", message)


def test_it_tells_what_was_not_stored_or_passed_through(daemon, name):
    daemon.ctl.compile(write(name, fresh_kernel("sizeof __TIME__")))
    assert causes(daemon, name) == [("not-stored", "Nothing was stored. It uses __TIME__, __DATE__ or __TIMESTAMP__.")]
    before = daemon.stats()["passed_through"]
    with wire.connect(daemon) as connection:
        connection.send(wire.frame(id=1, passed={"name": name, "reason": "it sets a flow callback."}))
        connection.expect("done")
    ((kind, message),) = causes(daemon, name)
    assert kind == "passed" and message.endswith("it sets a flow callback.")
    assert daemon.stats()["passed_through"] == before + 1

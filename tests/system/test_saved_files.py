"""Sources as editors really save them."""

import pytest

from support.kernels import PLAIN
from support.paths import write

SOURCE = f'// Größe\n#include "twice.h"\n#define ALSO \\\n    1\n{PLAIN}__device__ int two = TWICE(ALSO);\n'
HEADER = "#pragma once\n#define TWICE(x) \\\n    (2 * (x))\n"


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-8-sig", "\r\n"), ("latin-1", "\n")]
)
def test_marks_and_line_ends_do_not_change_the_cubin(daemon, encoding, newline):
    write("twice.h", HEADER)
    clean = daemon.ctl.compile_text(SOURCE)
    write("twice.h", HEADER.replace("\n", newline).encode(encoding))
    assert daemon.ctl.compile_text(SOURCE.replace("\n", newline).encode(encoding)).image == clean.image


def test_a_header_in_memory_may_have_a_mark(job):
    clean, marked = (job.compile(SOURCE, headers={"twice.h": mark + HEADER}) for mark in ("", "\ufeff"))
    assert marked.status == "ok" and marked.image == clean.image


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16_is_refused_by_name(daemon, encoding):
    refusal = daemon.ctl.compile_text(PLAIN.encode(encoding), status=2)
    assert "UTF-16" in refusal.advice and "UTF-8" in refusal.advice


def test_a_nul_does_not_cut_the_source_short_in_silence(daemon):
    assert "NUL" in daemon.ctl.compile_text(f"// the start\0{PLAIN}", status=2).advice


def test_lines_that_end_in_cr_alone_do_not_give_an_empty_module_in_silence(daemon):
    assert "CR alone" in daemon.ctl.compile_text(f"// the start\n{PLAIN}".replace("\n", "\r"), status=2).advice


def test_a_log_that_is_not_utf_8_still_makes_json(daemon):
    assert "caf" in daemon.ctl.compile_text("#error café\n".encode("latin-1"), status=1)["log"]

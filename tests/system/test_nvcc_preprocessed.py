"""One nvcc saves its preprocessed text and a second compiles it, as the adapter for extensions has them do."""

import pytest

from support import nvcc
from support.paths import new_dir, write

pytestmark = pytest.mark.once

FILES = {"k.cu": '#include "value.h"\n__global__ void k(int *p) { *p = VALUE; }\n', "value.h": "#define VALUE 3\n"}


def save(daemon, directory, *flags, status=0, **arguments):
    """Returns the variable for the second nvcc, and the outcome."""
    saved = new_dir()
    words = ("-arch=sm_90", *flags, "--threads=0", "-M", "--keep", f"--keep-dir={new_dir()}", "-MF", "first.d")
    env = {"KCACHE_SAVE_PREPROCESSED": saved}
    outcome = nvcc.cached(daemon.ctl, directory, *words, "-MT", "out", env=env, status=status, **arguments)
    return {"KCACHE_USE_PREPROCESSED": saved}, outcome


@pytest.mark.parametrize("version", ["13.0", "13.4"])
def test_the_saved_text_is_compiled(daemon, version):
    directory, program = nvcc.project(FILES), nvcc.nvcc(version)
    expected = nvcc.cached(daemon.ctl, directory, *nvcc.OBJECT, program=program)
    env, _ = save(daemon, directory, program=program)
    write(directory / "value.h", "#error The preprocessor ran again.\n")
    outcome = nvcc.cached(daemon.ctl, directory, *nvcc.OBJECT, "-MD", "-MF", "second.d", program=program, env=env)
    assert outcome.counts == (3, 0, 0) and len(outcome.output) == len(expected.output)
    assert (directory / "second.d").read_text() == (directory / "first.d").read_text()


def test_text_that_was_made_with_other_options_is_not_used(daemon):
    directory = nvcc.project(FILES | {"value.h": ""})
    env, _ = save(daemon, directory, "-DVALUE=4")
    flags = (*nvcc.CUBIN, "-DVALUE=5")
    assert nvcc.cached(daemon.ctl, directory, *flags, env=env).output == nvcc.plain(directory, *flags).output


def test_a_warning_of_the_preprocessor_reaches_the_compiles_messages(daemon):
    directory = nvcc.project(FILES | {"value.h": "#warning careful\n#define VALUE 3\n"})
    env, _ = save(daemon, directory)
    expected = nvcc.plain(directory, *nvcc.CUBIN)
    assert "careful" in expected.stderr
    nvcc.assert_same(nvcc.cached(daemon.ctl, directory, *nvcc.CUBIN, env=env), expected)


def test_a_preprocessor_that_fails_saves_nothing(daemon):
    env, outcome = save(daemon, nvcc.project(FILES | {"value.h": "#error wrong\n"}), status=1)
    assert "#error wrong" in outcome.stderr and not list(env["KCACHE_USE_PREPROCESSED"].iterdir())

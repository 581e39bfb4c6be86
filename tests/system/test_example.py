"""The example, on a host with no GPU. tests/gpu runs it on one."""

from support import process
from support.paths import built


def saxpy(daemon, *words, **arguments):
    return process.run(built("examples/saxpy"), *words, env={"KCACHE_SOCKET": daemon.socket}, **arguments)


def test_it_misses_then_hits_and_says_that_nothing_was_launched(daemon):
    first, second = saxpy(daemon).stdout, saxpy(daemon).stdout
    assert "miss: " in first and "hit: " in second and "nothing was launched" in second


def test_it_prints_a_refusal_with_its_remedy(daemon):
    assert "Install CUDA toolkit 9.0" in saxpy(daemon, "sm_37", "384.130", status=1).stderr

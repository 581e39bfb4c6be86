"""Choosing a compiler, with real toolkits."""

import pytest

from support.kernels import PLAIN, cubin_sm, fresh_kernel, ptx_header


def chosen(outcome):
    return outcome["kind"], outcome["arch"], outcome["toolkit"]


@pytest.mark.old
def test_the_toolkit_of_the_driver_is_preferred_to_a_newer_one_found_first(start_daemon):
    ctl = start_daemon("11.8", "11.6").ctl
    assert chosen(ctl.compile_text(PLAIN, "--driver", "11.6")) == ("cubin", "sm_80", "11.6")
    assert ptx_header(ctl.compile_text(PLAIN, "--driver", "11.6", "--emit", "ptx").image) == ("7.6", "sm_80")


def test_a_toolkit_newer_than_the_driver_serves_cubins_but_no_ptx(start_daemon):
    ctl = start_daemon("12.8").ctl
    assert cubin_sm(ctl.compile_text(PLAIN, "--driver", "12.4").image) == 80
    refusal = ctl.compile_text(PLAIN, "--driver", "12.4", "--emit", "ptx", status=1)
    assert (refusal.error, refusal.image) == ("incompatible", None)
    assert "PTX 8.7" in refusal.advice and "PTX 8.4" in refusal.advice


def test_a_gpu_newer_than_the_toolkit_gets_ptx_and_a_note(start_daemon):
    ctl = start_daemon("12.4").ctl
    outcome = ctl.compile_text(PLAIN, "--driver", "13.1", arch="12.0")
    assert chosen(outcome) == ("ptx", "compute_90", "12.4")
    assert ptx_header(outcome.image) == ("8.4", "sm_90")
    assert "newer toolkit" in str(outcome["notes"])
    assert "newer toolkit" in str(ctl.json("plan", "--arch", "12.0")["notes"])


def test_a_gpu_that_every_toolkit_has_dropped_is_called_too_old(start_daemon):
    refusal = start_daemon("13.0").ctl.compile_text(PLAIN, "--driver", "13.0", arch="7.0", status=1)
    assert "too old" in refusal.advice and "too new" not in refusal.advice
    assert "12.x" in refusal["error"]["remedy"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--arch sm_90", "cubin sm_90 13.4"),
        ("--arch 9.0 --driver 580.65.06", "cubin sm_90 12.9"),
        ("--arch SM_90 --driver 12.6", "cubin sm_90 12.4"),
        ("--arch 90 --driver 11.8", "cubin sm_90 11.8"),
        ("--arch sm_90a --driver 12.0", "cubin sm_90a 12.4"),
        ("--arch sm_100f --driver 12.9", "cubin sm_100f 12.9"),
        ("--arch sm_37 --driver 470.42.01", "cubin sm_37 11.8"),
        ("--arch sm_70", "cubin sm_70 12.9"),
        ("--arch sm_89 --driver 12.2 --emit ptx", "ptx compute_89 11.8"),
    ],
)
def test_compile_does_what_plan_says(daemon, words, expected):
    assert chosen(daemon.ctl.json("plan", *words.split())) == tuple(expected.split())
    assert chosen(daemon.ctl.compile_text(fresh_kernel(), *words.split(), arch=None)) == tuple(expected.split())


def test_a_suffix_unlocks_the_gpus_own_instructions(daemon):
    source = '__global__ void fence() { asm volatile("wgmma.fence.sync.aligned;"); }'
    assert daemon.ctl.compile_text(source, arch="sm_90a")["kind"] == "cubin"
    assert daemon.ctl.compile_text(source, arch="sm_90", status=1).error == "compile"


def test_a_toolkit_can_be_asked_for(job):
    assert [job.plan(toolkit=version).toolkit for version in ("11", "12", "12.4")] == ["11.8", "12.9", "12.4"]
    assert job.plan(toolkit="12.1").status == "incompatible"


def test_planning_compiles_nothing(daemon, job):
    before = daemon.stats()["compiles"]
    result = job.plan(arch="8.9", driver="12.4")
    assert (result.status, result.gpu, result.driver, result.image) == ("ok", "sm_89", "12.4", None)
    assert daemon.stats()["compiles"] == before

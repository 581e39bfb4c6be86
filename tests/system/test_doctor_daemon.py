"""`kcachectl doctor`: the daemon's health."""

import signal

from support import hosts


def examine(ctl, *words, env=None):
    outcome = ctl.json("doctor", *words, env=hosts.host(hosts.H100) | (env or {}), status=None)
    return outcome["daemon"], {each["code"]: each for each in outcome["findings"] if each["code"].startswith("daemon")}


def test_no_daemon_is_no_finding(kcachectl):
    assert examine(kcachectl) == ("absent", {})


def test_a_healthy_daemon_shows_what_it_would_compile_with(daemon):
    assert examine(daemon.ctl) == ("running", {})
    text = daemon.ctl("doctor", "--arch", "8.9", "--driver", "12.4", status=None).stdout
    assert "it makes sm_89 code with NVRTC 12.4" in text
    assert examine(daemon.ctl, env={"KCACHE_DISABLE": 1}) == ("disabled", {})


def test_a_daemon_with_no_toolkit_for_the_gpu_is_a_finding(start_daemon, kcachectl):
    _, findings = examine(kcachectl, "--arch", "7.0", "--socket", start_daemon("13.4").socket)
    assert "too old for this compiler" in findings["daemon-cannot-serve"]["message"]


def test_a_daemon_that_hangs_or_has_died_is_a_finding(start_daemon):
    daemon = start_daemon("12.4")
    daemon.process.send_signal(signal.SIGSTOP)
    assert "daemon-unreachable" in examine(daemon.ctl)[1]
    daemon.kill()
    assert "daemon-unreachable" in examine(daemon.ctl)[1]

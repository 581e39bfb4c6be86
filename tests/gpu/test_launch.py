"""The example on a real GPU: the kernel comes through the daemon, is launched, and gives the right numbers."""

import pytest

from support import hosts, process
from support.paths import built
from support.toolkits import CURRENT, EVERY_VERSION

RAN = "256 of 256 results are right"


def saxpy(daemon, **arguments):
    env = hosts.this_machine() | {"KCACHE_SOCKET": daemon.socket}
    return process.run(built("examples/saxpy"), env=env, **arguments)


@pytest.mark.users
def test_a_second_user_launches_what_the_first_had_compiled(start_daemon):
    daemon = start_daemon(*CURRENT, env=hosts.this_machine())
    first, second = (saxpy(daemon, user=user).stdout for user in (process.ALICE, process.BOB))
    assert first.startswith("miss:") and RAN in first
    assert second.startswith("hit:") and RAN in second


@pytest.mark.parametrize("version", EVERY_VERSION)
def test_with_one_toolkit_the_kernel_runs_unless_the_planner_refuses(start_daemon, version):
    """Some of these have never heard of this GPU, and some are newer than its driver."""
    daemon = start_daemon(version, env=hosts.this_machine())
    plan = daemon.ctl.json("plan", env=hosts.this_machine(), status=None)
    if plan.error == "incompatible":
        assert plan["error"]["message"] in saxpy(daemon, status=1).stderr
        pytest.skip(f"NVRTC {version} cannot serve this GPU and driver, and the example says so")
    output = saxpy(daemon).stdout
    assert output.startswith("miss:") and f"from NVRTC {version}" in output and RAN in output

"""Results of the Python package, loaded and launched by each framework on whichever GPU is first."""

import importlib.util
import os
import sys

import pytest

from support import hosts, process
from support.daemon import Daemon
from support.paths import ROOT, built

PRELUDE = '''
import ctypes, kcache, numpy

SOURCE = """
extern "C" __global__ void saxpy(int n, float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
template <class T> __global__ void scale(T *x, double by, long long plus) {
    x[threadIdx.x] = x[threadIdx.x] * by + plus;
}
extern "C" __global__ void far_end(float *out, int count) {
    extern __shared__ float shared[];
    shared[count - 1] = 5;
    __syncthreads();
    *out = shared[count - 1];
}
"""
results = [kcache.compile(SOURCE, name_expressions=["scale<float>"], emit=e, fallback=False) for e in ("cubin", "ptx")]
EXPECTED = [(1 + 2 * i) * 0.5 - 3 for i in range(256)]

def refused(action, words):
    try:
        action()
    except kcache.InvalidError as error:
        return words in str(error)
'''

PROGRAMS = {
    "cupy": """
import cupy
for result in results:
    module = result.to_cupy()
    x, y = cupy.asarray(numpy.arange(256, dtype="f")), cupy.asarray(numpy.ones(256, dtype="f"))
    module["saxpy"]((2,), (128,), (numpy.int32(256), numpy.float32(2), x, y))
    module["scale<float>"]((1,), (256,), (y, 0.5, -3))
    assert y.tolist() == EXPECTED
    assert refused(lambda: module["absent"], "no kernel named absent")
    print(result.kind)
""",
    "torch": """
import concurrent.futures, torch
for result in results:
    module = result.to_torch()
    with torch.cuda.stream(torch.cuda.Stream()):
        x, y = torch.arange(256.0, device="cuda"), torch.ones(256, device="cuda")
        module["saxpy"](2, (128,), (256, 2.0, x, y))
        module["scale<float>"]((1, 1, 1), 256, (y, numpy.float64(0.5), ctypes.c_longlong(-3)))
        assert y.tolist() == EXPECTED
    with concurrent.futures.ThreadPoolExecutor() as thread_without_context:
        thread_without_context.submit(module["far_end"], 1, 1, (x, 16384), shared_mem=65536).result()
    assert x[0].item() == 5
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        module["scale<float>"](1, 1, (x, 2.0, 0))
    graph.replay()
    graph.replay()
    assert x[0].item() == 20
    assert refused(lambda: module["absent"], "no kernel named absent")
    assert refused(lambda: module["saxpy"](1, 1, (256, 2.0, x)), "takes 4 arguments")
    assert refused(lambda: module["saxpy"](1, 1, (256, 2.0, x.cpu(), y)), "is on cpu")
    print(result.kind)
""",
    "cuda.core": """
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, launch
device = Device()
device.set_current()
stream = device.create_stream()
for result in results:
    module = result.to_cuda_core()
    x, y = (LegacyPinnedMemoryResource().allocate(1024) for _ in range(2))
    xs, ys = (numpy.from_dlpack(buffer).view("f") for buffer in (x, y))
    xs[:], ys[:] = range(256), 1
    launch(stream, LaunchConfig(grid=2, block=128), module["saxpy"], numpy.int32(256), numpy.float32(2), x, y)
    launch(stream, LaunchConfig(grid=1, block=256), module["scale<float>"], y, numpy.float64(0.5), numpy.int64(-3))
    stream.sync()
    assert module.native.get_kernel("scale<float>")
    assert ys.tolist() == EXPECTED
    assert refused(lambda: module["absent"], "no kernel named absent")
    print(result.kind)
""",
}


@pytest.fixture(scope="module")
def host_daemon():
    with Daemon(discover=True, env=hosts.this_machine()) as daemon:
        yield daemon


@pytest.mark.parametrize("framework", PROGRAMS)
def test_a_framework_launches_the_cubin_and_the_ptx(host_daemon, framework):
    if not all(importlib.util.find_spec(name) for name in (framework.partition(".")[0], framework)):
        pytest.skip(f"needs {framework}")
    env = hosts.this_machine() | {
        "HOME": os.getcwd(),
        "PYTHONPATH": ROOT / "client/python",
        "KCACHE_LIBRARY": built("lib/libkcache.so"),
        "KCACHE_SOCKET": host_daemon.socket,
    }
    assert process.run(sys.executable, "-c", PRELUDE + PROGRAMS[framework], env=env).stdout == "cubin\nptx\n"

"""on_gpu.py FRAMEWORK: has a real framework compile and run a kernel, and prints a checksum."""

import sys

SCALE = "template <class T> __global__ void scale(T *x, T factor) { x[threadIdx.x] *= factor; }"


def with_cupy():
    import cupy

    x = cupy.arange(64, dtype="float32")
    module = cupy.RawModule(code=SCALE, name_expressions=["scale<float>"])
    module.get_function("scale<float>")((1,), (64,), (x, cupy.float32(3)))
    return float((x + 1).sum())


def with_old_cupy():
    """CuPy 10.4 asks for sm_87 on any GPU that is newer than that."""
    from cupy.cuda import compiler

    compiler._get_arch = lambda: "87"
    return with_cupy()


def with_torch():
    import torch

    x = torch.linspace(0.1, 2.0, 99, device="cuda")
    return torch.special.i0e(x).sum().item()


def with_cuda_core():
    import ctypes

    from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, Program, ProgramOptions, launch

    device = Device()
    device.set_current()
    program = Program(SCALE, "c++", ProgramOptions(arch=f"sm_{device.arch}"))
    kernel = program.compile("cubin", name_expressions=["scale<int>"]).get_kernel("scale<int>")
    memory = LegacyPinnedMemoryResource().allocate(64 * 4)
    x = (ctypes.c_int * 64).from_address(int(memory.handle))
    x[:] = range(64)
    launch(device.create_stream(), LaunchConfig(grid=1, block=64), kernel, memory, ctypes.c_int(3))
    device.sync()
    return sum(x)


print(globals()[f"with_{sys.argv[1].replace('.', '_')}"]())

"""Usage: cupy_work.py [FILE]. The first seconds of a CuPy job: some 60 kernels, five of them on CUB or cuda/std.

Prints the seconds that the work took, without imports and context, and a checksum. FILE receives what was compiled.
"""

from __future__ import annotations

import json
import sys
import time
from typing import Any

import cupy
from cupy.cuda import compiler
from cupyx.scipy import ndimage, special


def first(array: cupy.ndarray) -> float:
    return float(array.get().flat[0].clip(-1e4, 1e4))


def work() -> float:
    figures = []
    for kind in (cupy.float16, cupy.float32, cupy.float64, cupy.int32):
        grid = cupy.arange(64 * 64, dtype=kind).reshape(64, 64)
        odd = grid * 2 + 1
        figures += [first(step(odd)) for step in (cupy.sin, cupy.abs, cupy.sqrt, cupy.cumsum, cupy.argmax, cupy.var)]
        figures += [float(cupy.where(grid > 3, grid, odd).max()), first(grid.sum(axis=0)), float(grid.T.copy()[1, 2])]
    flat = cupy.ones((64, 64), cupy.float32)
    images = (ndimage.gaussian_filter(flat, 1.0), ndimage.median_filter(flat, 3), special.erf(flat))
    return sum(figures) + sum(float(image[0, 0]) for image in images)


def record_compiles() -> list[dict[str, Any]]:
    compiled = []
    compile_program = compiler._NVRTCProgram.compile

    def recording(program: Any, options: tuple[str, ...] = (), *more: Any, **named: Any) -> Any:
        compiled.append({"src": program.src, "name": program.name, "options": list(options)})
        return compile_program(program, options, *more, **named)

    compiler._NVRTCProgram.compile = recording
    return compiled


def main() -> None:
    compiled = record_compiles() if sys.argv[1:] else []
    cupy.cuda.runtime.free(0)
    start = time.perf_counter()
    checksum = work()
    print(time.perf_counter() - start, checksum)
    if sys.argv[1:]:
        with open(sys.argv[1], "w") as file:
            json.dump(compiled, file)


if __name__ == "__main__":
    main()

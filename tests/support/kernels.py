"""Sources for tests, and a reader for what comes of them."""

import itertools
import re
import struct

_serial = itertools.count(1)


def fresh_kernel(value="1", before=""):
    """A kernel that stores `value`, and that no daemon of this test process has seen."""
    return f'{before}\nextern "C" __global__ void fill{next(_serial)}(int *out) {{ *out = {value}; }}\n'


def endless_kernel():
    """Keeps NVRTC busy for hours, in little memory."""
    doubling = "".join(f"#define M{i} M{i - 1} M{i - 1}\n" for i in range(1, 48))
    return fresh_kernel(before=f"#define M0\n{doubling}M47")


def stored_value(ptx):
    """The constant that the PTX of a fresh_kernel() stores."""
    (value,) = re.findall(rb"(?:mov\.[ub]32\s+%r\d+|st\.global\.[ub]32\s+\[\S+\]), (\d+);", ptx)
    return int(value)


def cubin_sm(cubin):
    assert cubin[:4] == b"\x7fELF"
    (flags,) = struct.unpack_from("<I", cubin, 48)
    return (flags >> 8 if cubin[8] >= 8 else flags) & 0xFF


def ptx_header(ptx):
    """The version and the target, such as ("8.4", "sm_90")."""
    return tuple(re.search(rf"^\.{name} (\S+)", ptx.decode(), re.M)[1] for name in ("version", "target"))

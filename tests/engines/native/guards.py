"""Memory that catches a kernel which strays: pages that fault, and NaN wherever nothing was put."""

import ctypes
import mmap
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np

from darknet_py.engines.native import memory, program

PAGE = mmap.PAGESIZE
_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def guarded(count, dtype, at_end):
    """Zeros that touch a forbidden page: with their last byte, or else with their first."""
    size = count * np.dtype(dtype).itemsize
    room = -(-size // PAGE) * PAGE
    whole = np.frombuffer(mmap.mmap(-1, room + 2 * PAGE), np.uint8)
    for start in (0, PAGE + room):
        assert _protect(whole.ctypes.data + start, PAGE, 0) == 0
    first = PAGE + (room - size) * at_end
    return whole[first : first + size].view(dtype)


def guarded_copy(array, at_end):
    copy = guarded(array.size, array.dtype, at_end).reshape(array.shape)
    copy[:] = array
    return copy


@contextmanager
def guarding(at_end, share_slots):
    """Guard every buffer of the engines that are made, and run, within the block."""
    prepare = program.Workspace.prepare

    def poison(workspace, *arguments):
        for array in workspace._arrays:
            array.fill(np.nan)
        prepare(workspace, *arguments)

    def allocate(sizes):
        return [guarded(size, np.float32, at_end) for size in sizes]

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(memory, "allocate", allocate))
        stack.enter_context(mock.patch.object(program.Workspace, "prepare", poison))
        if not share_slots:  # or a larger neighbour's room could hide an overrun
            stack.enter_context(mock.patch.object(memory, "_is_alike", lambda *_: False))
        yield

"""Settings of the whole process. Commands and benchmarks apply them, and importing the library does not."""

import atexit
import ctypes
import gc
import os
import platform
import sys
import threading

from forensics_base.locations import cache_folder

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8  # from glibc's malloc.h
_BLOCK = 30 * 2**20  # bytes; a larger one would go back to the system
UP_TO_FOR_FILES = 32 * 2**20  # bytes; so that the arrays of a large photo go back to the system
_keeping = threading.Event()


def keep_freed_memory(up_to: int | None = None) -> None:
    """Has glibc keep freed buffers, all or up to `up_to` bytes. Refetching them each step is 3× as slow."""
    if platform.libc_ver()[0] == "glibc":
        _keeping.set()
        mallopt = ctypes.CDLL(None).mallopt
        limit = (_M_MMAP_MAX, 0) if up_to is None else (_M_MMAP_THRESHOLD, up_to)
        for option, value in (limit, (_M_TRIM_THRESHOLD, -1), (_M_ARENA_MAX, 1)):
            mallopt(option, value)


def warm_heap() -> None:
    """Has an idle core fetch the pages that a backbone will fill, while this one imports JAX."""

    def touch() -> None:
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        blocks = [ctypes.c_void_p(libc.malloc(_BLOCK)) for _ in range(8)]
        for block in filter(None, blocks):
            libc.memset(block, 0, _BLOCK)
            libc.free(block)

    if _keeping.is_set() and "jax" not in sys.modules:
        threading.Thread(target=touch, daemon=True).start()


def tidy_heap() -> None:
    """Hands freed pages back, and leaves an untouched gap for small allocations.

    A step's scratch space is one buffer of gigabytes. If anything small settles in it or above it, the next
    step's no longer fits there, and memory doubles.
    """
    if _keeping.is_set():
        libc = ctypes.CDLL(None)
        libc.malloc.restype = libc.realloc.restype = ctypes.c_void_p
        gap, fence = (ctypes.c_void_p(libc.malloc(ctypes.c_size_t(2**30))) for _ in range(2))
        libc.realloc(fence, ctypes.c_size_t(16))  # it shrinks in place, and stays
        libc.free(gap)
        libc.malloc_trim(0)


def start_and_end_quickly() -> None:
    """Tunes the garbage collector and OpenBLAS for a command. Call it before NumPy is imported."""
    gc.set_threshold(*gc.get_threshold()[:2], 100)  # This avoids full collections during the imports.
    atexit.register(gc.freeze)  # This avoids one at the exit.
    # Idle threads spin for 2**28 cycles after each product, on the cores that the network needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")


def cache_compilations() -> None:
    """Keeps compiled networks between commands. It must be called before JAX is imported."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:  # a limit would trim a cache of the user's
        os.environ["JAX_COMPILATION_CACHE_DIR"] = compilation_cache()
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**29))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")


def compilation_cache() -> str:
    """Returns the folder in which commands keep compiled networks."""
    return str(cache_folder() / "compiled")

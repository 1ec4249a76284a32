"""Makes a runtime's misuse of its own memory show: poison in glibc's heap, and the switch of `guard_heap.c`."""

import ctypes

PERTURB = 165
"""For glibc's `MALLOC_PERTURB_`: fresh memory then holds 0x5A in every byte, whatever was there before."""
HEAP_FILL = bytes([PERTURB ^ 0xFF, PERTURB])
"""What fresh memory holds, and what freed memory holds."""

guard_heap = getattr(ctypes.CDLL(None), "guard_heap", None)
"""Takes whether to put guard pages on allocations from now on. None unless the library was preloaded."""

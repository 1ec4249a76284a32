"""Counts distinct cases and geometries in 8 bytes each."""

import numpy as np
from numpy.typing import NDArray

_LOOSE = 1 << 15


class DigestSet:
    def __init__(self) -> None:
        self._sorted: NDArray[np.uint64] = np.empty(0, np.uint64)
        self._loose: set[int] = set()

    def __len__(self) -> int:
        return len(self._sorted) + len(self._loose)

    def update(self, digests: NDArray[np.uint64]) -> None:
        if len(self._sorted):
            places = self._sorted.searchsorted(digests).clip(max=len(self._sorted) - 1)
            digests = digests[self._sorted[places] != digests]
        self._loose.update(digests.tolist())
        if len(self._loose) > _LOOSE:
            self._sorted = np.concatenate([self._sorted, np.fromiter(self._loose, np.uint64)])
            self._sorted.sort(kind="stable")
            self._loose.clear()


class Distinct:
    """Fed with 16 bytes per case: its digest, then its geometry's."""

    def __init__(self) -> None:
        self.cases, self.geometries = DigestSet(), DigestSet()

    def add(self, digests: bytes) -> None:
        pairs = np.frombuffer(digests, "<u8", len(digests) // 16 * 2).reshape(-1, 2)
        self.cases.update(pairs[:, 0])
        self.geometries.update(pairs[:, 1])

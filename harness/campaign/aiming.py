"""The variants that a mutant takes whatever their share, because it is aimed at a kernel path."""

from zlib import crc32

from convfuzz.harness.adapter import Adapter
from convfuzz.harness.execution.backend import takes_share
from convfuzz.harness.execution.judging import JudgedCase

_STRESSED_SHARE = 0.35


def aimed_variants(adapter: Adapter, judged: JudgedCase, reaching: str) -> list[str]:
    """`reaching` is the variant under which the parent reached the path.

    The same kernels also run plainly and for any gradients, and for some mutants with threads or a guarded heap. By
    their own shares, a rare path would hardly ever meet those.
    """
    offered = {each.name: each for each in adapter.variants(judged.case, judged.verdict)}
    own = offered[reaching].circumstances if reaching in offered else None
    if own is None:
        return [reaching]
    plain = own._replace(threads=1, guards_heap=False)
    plains = {plain, plain._replace(gradients=True)}
    names, stressed = [reaching], []
    for name, variant in offered.items():
        if (each := variant.circumstances) in plains:
            names.append(name)
        elif each and variant.share and each._replace(threads=1, guards_heap=False) == plain:
            stressed.append(name)
    if stressed and takes_share(judged.case, "stressed", _STRESSED_SHARE):
        names.append(stressed[crc32(judged.case.digest) % len(stressed)])
    return names

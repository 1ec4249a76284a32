"""The variants that a mutant takes whatever their share, because it is aimed at a kernel path."""

from zlib import crc32

from convfuzz.harness.adapter import Adapter, Variant
from convfuzz.harness.adapter.spread import thinning
from convfuzz.harness.execution.backend import takes_share
from convfuzz.harness.execution.judging import JudgedCase

_STRESSED_SHARE = 0.35
_USUAL_SHARE = 0.2


def aimed_variants(adapter: Adapter, judged: JudgedCase, reaching: str) -> list[str]:
    """`reaching` is the variant under which the parent reached the path. There are none if the mutant lacks that.

    The same kernels also run for any gradients, and for some mutants with threads or a guarded heap. By their own
    shares, a rare path would hardly ever meet those.
    """
    offered = {each.name: each for each in adapter.variants(judged.case, judged.verdict)}
    if reaching not in offered:
        return []
    if (own := offered[reaching].circumstances) is None:
        return [reaching]
    plain = own._replace(threads=1, guards_heap=False)
    plains = {plain, plain._replace(gradients=True)}
    names, stressed = [], []
    for name, variant in offered.items():
        if (each := variant.circumstances) in plains:
            names.append(name)
        elif each and variant.share and each._replace(threads=1, guards_heap=False) == plain:
            stressed += [name] * takes_share(judged.case, name, thinning(each))
    if stressed and takes_share(judged.case, "stressed", _STRESSED_SHARE):
        names.append(stressed[crc32(judged.case.digest) % len(stressed)])
    return names or [reaching]


def is_worth_running(judged: JudgedCase, aimed: list[str], variant: Variant) -> bool:
    """The other variants mostly lead to the common kernels, which the fresh cases reach anyway."""
    return variant.name in aimed or takes_share(judged.case, "usual", _USUAL_SHARE)

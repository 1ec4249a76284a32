"""The variants that a mutant takes whatever their share, because it is aimed at a kernel path."""

from collections.abc import Container
from zlib import crc32

from convfuzz.harness.adapter import Adapter, Variant
from convfuzz.harness.adapter.spread import LOWER_LEVEL_SHARE, thinning
from convfuzz.harness.execution.backend import takes_share
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.oracles.operators import Family

_STRESSED_SHARE = 0.35
_USUAL_SHARE = 0.05
_SPARED_SHARE = 0.06


def aimed_variants(adapter: Adapter, judged: JudgedCase, reaching: str, spared: Container[str] = ()) -> list[str]:
    """`reaching` is the variant under which the parent reached the path. There are none if the mutant lacks that.

    The same kernels also run for any gradients. Some mutants run them with threads or a guarded heap in place of the
    plain run. By their own shares, a rare path would hardly ever meet those.

    A convolution runs on the library's other instruction sets and engines too. Their kernels for it are as rare, and a
    further run costs a fraction of a further case. Few mutants take the `spared` variants, which only stay under watch.
    """
    offered = {each.name: each for each in adapter.variants(judged.case, judged.verdict)}
    if reaching not in offered:
        return []
    if (own := offered[reaching].circumstances) is None:
        return [reaching]
    convolves = any(view.operator.family is Family.CONVOLUTION for view in judged.node_views)
    first, stressed, others = reaching, [], []
    for name, variant in offered.items():
        if (each := variant.circumstances) is None or each.kernels != own.kernels:
            continue
        is_stressed = each.threads > 1 or each.guards_heap
        if (each.instruction_set, each.engine) != (own.instruction_set, own.engine):
            if convolves and not is_stressed:
                share = variant.share / (LOWER_LEVEL_SHARE if variant.worker else 1)
                others += [name] * takes_share(judged.case, name, share)
        elif not is_stressed and each.gradients == own.gradients:
            first = name
        elif not is_stressed:
            others += [name] * each.gradients  # The run for the gradients has a forward pass too.
        elif variant.share and each.gradients == own.gradients:
            stressed += [name] * takes_share(judged.case, name, thinning(each))
    if stressed and takes_share(judged.case, "stressed", _STRESSED_SHARE):
        first = stressed[crc32(judged.case.digest) % len(stressed)]
    further = [name for name in others if name not in spared or takes_share(judged.case, f"{name}?", _SPARED_SHARE)]
    return [first, *further]


def is_worth_running(judged: JudgedCase, aimed: list[str], variant: Variant) -> bool:
    """The other variants mostly lead to the common kernels, which the fresh cases reach anyway."""
    return variant.name in aimed or takes_share(judged.case, "usual", _USUAL_SHARE)

"""The optimiser's rewrites that touch these operators, each of which triage can turn off alone."""

from convfuzz.harness.adapter.base import RULE, Switch

_RULES = (
    "NoopElimination",
    "FuseReluClip",
    "ConvAddFusion",
    "ConvMulFusion",
    "ConvBNFusion",
    "Pad_Fusion",
    "ClipQuantRewrite",
    "ReluQuantRewrite",
    "DoubleQDQPairsRemover",
    "WeightBiasQuantization",
    "QDQPropagationTransformer",
    "SliceConcatToSpaceToDepthFusion",
    "QuickGeluFusion",
    "ConvAddActivationFusion",
    "QDQFinalCleanupTransformer",
)
_PASSES = (
    "ConvActivationFusion",
    "NhwcTransformer",
    "NchwcTransformer",
    "TransposeOptimizer",
    "QDQSelectorActionTransformer",
    "QDQS8ToU8Transformer",
    "FuseFp16InitializerToFp32NodeTransformer",
    "CommonSubexpressionElimination",
    "ConstantFolding",
)
"""Each of these rewrites many operators, or leads to kernels of its own."""

REWRITES = (*_RULES, *_PASSES)
"""Turning one off also stops those that build on it, so the passes that prepare for others come last."""

_RUNS_TWICE = {"TransposeOptimizer": "TransposeOptimizer_CPUExecutionProvider"}


def names_of(rewrite: str) -> tuple[str, ...]:
    """What a session must disable to be without it."""
    return (rewrite, _RUNS_TWICE[rewrite]) if rewrite in _RUNS_TWICE else (rewrite,)


def _switch(rewrite: str) -> Switch:
    workaround = f"Pass disabled_optimizers={list(names_of(rewrite))} to the session."
    return Switch(RULE + rewrite if rewrite in _RULES else rewrite, f"optimised-without-{rewrite}", rewrite, workaround)


OF_GRAPHS = tuple(map(_switch, REWRITES))
OF_QUANTISED_CHAINS = tuple(map(_switch, ("WeightBiasQuantization", "QDQPropagationTransformer")))
"""A chain's operators already say which fusion is at work. But these add quantisers that it does not have."""

from dataclasses import replace

import numpy as np
import pytest
from extra_backends import attempt, constant, conv, ramp, reproduce, running, single, with_other_data

from convfuzz.harness.adapter import Build, Outcome
from convfuzz.harness.adapter.cuda import has_nvidia_driver
from convfuzz.harness.backends.jax.adapter import JaxCpu, JaxCuda
from convfuzz.harness.backends.jax.program import translate
from convfuzz.harness.backends.jax.worker.hlo import paths_of
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.worker.runtime import Unavailable
from convfuzz.oracles import Case, Node, Tensor, judge
from convfuzz.oracles.model import DTYPES, gradient_name

pytestmark = pytest.mark.extras

CEIL = {"kernel_shape": (3,), "strides": (2,), "pads": (1, 0), "ceil_mode": 1}
UP = {"strides": (3,), "dilations": (2,), "pads": (1, 0), "output_padding": (2,), "group": 2}
PATCHES = {"kernel_shape": (2, 2), "strides": (1, 2), "pads": (1, 0, 1, 0)}
RIGHT = {
    "SAME_LOWER in float64": conv(dtype="float64", auto_pad="SAME_LOWER"),
    "grouped and transposed": single("ConvTranspose", attrs=UP, x=ramp(1, 4, 3), w=ramp(4, 3, 2), bias=ramp(6)),
    "zero points": single(
        "ConvInteger",
        x=ramp(1, 2, 4, dtype="uint8"),
        w=ramp(2, 2, 2, dtype="int8"),
        x_zero=constant(3, "uint8"),
        w_zero=constant([1, -128], "int8"),
    ),
    "a maximum rounded up": single("MaxPool", attrs=CEIL, x=ramp(1, 2, 7, dtype="int8")),
    "an average rounded up": single("AveragePool", attrs=CEIL, x=ramp(1, 2, 7)),
    "a reflection after a crop": single(
        "Pad", attrs={"mode": "reflect"}, x=ramp(6, dtype=DTYPES["bfloat16"]), pads=constant([-2, 3])
    ),
    "patches": Case((Node("Im2Col", ("x",), attrs=PATCHES, domain="torch"),), {"x": ramp(2, 3, 4)}, 13),
}


@pytest.fixture(scope="module")
def jax():
    with running(JaxCpu) as backend:
        yield backend


def unguarded(backend, case):
    return backend.probe(JudgedCase(case), only=lambda variant: not variant.guards_heap)


@pytest.mark.parametrize("name", RIGHT)
def test_a_translation_means_what_the_case_does(jax, name):
    assert unguarded(jax, RIGHT[name]).result == "pass"


def test_gradients_are_judged_and_reproduced(jax, tmp_path):
    nodes = Node("Pad", ("x", "pads"), ("t",)), Node("Conv", ("t", "w"))
    tensors = {"x": ramp(1, 1, 5), "pads": constant([0, 0, 2, 0, 0, -1]), "w": constant([[[1, 2]]], "float32")}
    trial = unguarded(jax, Case(nodes, tensors, 13, upstream=ramp(3)))
    assert trial.result == "pass"
    assert {*trial.runs[1][1].outputs} == {"y", gradient_name("x"), gradient_name("w")}
    trial.runs.reverse()
    done = reproduce(jax, trial, tmp_path, "wrong_value")
    assert done.returncode == 0, done.stderr
    assert "observed gradient: w" in done.stdout
    assert "Mismatched" in reproduce(jax, with_other_data(trial), tmp_path, "wrong_value").stderr


@pytest.mark.parametrize(
    ("case", "error_class"),
    [
        (conv(w=(3, 1, 2, 2)), "shape"),
        (conv(group=0), "argument"),
        (single("Conv", x=ramp(1, 2, 5), w=ramp(3, 2, 2, dtype="float16")), "type"),
    ],
)
def test_rejections_are_classified(jax, case, error_class):
    trial = attempt(jax, case)
    assert (trial.result, trial.rejection[0]) == ("pass", error_class)


@pytest.mark.parametrize(
    ("case", "limit"),
    [
        (conv(pads=(-1, 0, 0, 0)), "no way to make this mistake"),
        (replace(RIGHT["patches"], tensors={"x": Tensor(np.full((2, 3, 4), np.inf, "float32"))}), "only finite"),
    ],
)
def test_limits_are_unsupported_and_declared(jax, case, limit):
    assert limit in attempt(jax, case).reason
    assert jax.adapter.prefers.outside(case)


@pytest.mark.parametrize("name", ["x); exit(", "lax", "lambda", "tensor_1", "é"])
def test_a_tensors_name_never_becomes_code(name):
    case = Case((Node("Add", (name, "b"), ("y\n",)),), {name: ramp(2), "b": ramp(2)}, 13)
    assert translate(case, judge(case)).statements == ["tensor_2 = tensor_0 + b"]


def test_kernels_are_named_from_the_compiled_text():
    text = """%fused (a: f32[1,4,2]) -> f32[1,4,2] {
  ROOT %c = f32[1,4,2]{2,1,0} convolution(%a, %b), window={size=1 rhs_dilate=2}, dim_labels=b0f_0io->b0f
}

ENTRY %main (x: f32[1,4,2]) -> f32[1,4,2] {
  %f = f32[1,4,2] fusion(%x), kind=kCustom, calls=%fused, backend_config={"fusion_config":{"kind":"__ynn_fusion"}}
  ROOT %g = (f16[2]{0}, u8[0]{0}) custom-call(%f), custom_call_target="__cudnn$convForward"
}
"""
    assert paths_of(text) == ["ynn convolution 1d rhs_dilate float32", "xla __cudnn$convForward float16"]


def test_on_cuda_any_convolution_may_be_a_transform():
    cuda, case = JaxCuda(Build()), conv()
    (variant,) = cuda.variants(case, judge(case))
    assert cuda.arithmetic(case, variant, Outcome("ok", paths=("xla __cudnn$convForward float32",))).transform


@pytest.mark.skipif(has_nvidia_driver(), reason="this is about a machine without a GPU")
def test_without_a_gpu_cuda_says_what_it_takes():
    with pytest.raises(Unavailable, match="CUDA takes a GPU"), running(JaxCuda):
        pass

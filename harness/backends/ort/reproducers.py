"""The reproducers of an ONNX Runtime finding."""

import textwrap

from convfuzz.harness.adapter.base import Symptom
from convfuzz.harness.adapter.onnx_script import fits_numpy, script
from convfuzz.oracles import Case, Unspecified
from convfuzz.oracles.model.verdict import Verdict

from .configuration import CPU, CUDA, Provider, Setup
from .messages import gist
from .regression import regression_test

_PLAIN = "return lambda feeds: session.run(None, feeds)"

_SHAPES_ONLY = """\
def run(feeds):  # The output is too large to become a NumPy array.
    values = {name: ort.OrtValue.ortvalue_from_numpy(data) for name, data in feeds.items()}
    return [types.SimpleNamespace(shape=y.shape()) for y in session.run_with_ort_values(None, values)]

return run"""

_BOUND = """\
def run(feeds):  # NumPy lacks one of the types, so the tensors go by address.
    binding, buffers = session.io_binding(), []
    for name, data in feeds.items():
        tensor = numpy_helper.from_array(data)
        buffers.append({place})
        binding.bind_input(name, 'cpu', 0, tensor.data_type, data.shape, buffers[-1].ctypes.data)
    for output in session.get_outputs():
        binding.bind_output(output.name, 'cpu')
    session.run_with_iobinding(binding)
    results = []
    for value in binding.get_outputs():
        raw = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
        tensor = TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=raw)
        results.append(numpy_helper.to_array(tensor))
{fenced_outputs}    return results

return run"""

_BOUND_OUTPUTS = """\
    for output, y in zip(session.get_outputs(), results):
        tensor = numpy_helper.from_array(y)
        buffers.append(fenced(np.full(len(tensor.raw_data), 0x5A, np.uint8), at_end={at_end}))
        binding.bind_output(output.name, 'cpu', 0, tensor.data_type, y.shape, buffers[-1].ctypes.data)
    session.run_with_iobinding(binding)
    for y, buffer in zip(results, buffers[len(feeds) :]):
        if buffer.tobytes() != numpy_helper.from_array(y).raw_data:
            sys.exit('the result depends on what its buffer held before')
"""

_FENCED = """\
def bound_run(feeds, results, filling):
    inputs = {{name: fenced(data, at_end={at_end}) for name, data in feeds.items()}}
    blanks = [np.full(y.nbytes, filling, np.uint8).view(y.dtype).reshape(y.shape) for y in results]
    outputs = [fenced(blank, at_end={at_end}) for blank in blanks]
    binding = session.io_binding()
    for name, x in inputs.items():
        binding.bind_input(name, 'cpu', 0, x.dtype, x.shape, x.ctypes.data)
    for output, y in zip(session.get_outputs(), outputs):
        binding.bind_output(output.name, 'cpu', 0, y.dtype, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    if any(x.tobytes() != feeds[name].tobytes() for name, x in inputs.items()):
        sys.exit('an input was changed')
    return outputs

def run(feeds):
    results = session.run(None, {{name: fenced(data, at_end={at_end}) for name, data in feeds.items()}})
    first, second = bound_run(feeds, results, 0xFF), bound_run(feeds, results, 0x5A)
    if any(a.tobytes() != b.tobytes() for a, b in zip(first, second)):
        sys.exit(f'the result depends on what its buffer held before: {{first}} or {{second}}')
    return first

return run"""

_PERTURB = "ctypes.CDLL(None).mallopt(-6, 0x100)  # M_PERTURB: fresh memory reads as NaN."


def reproducers(case: Case, verdict: Verdict, symptom: Symptom, provider: Provider, setup: Setup) -> dict[str, str]:
    runner = _runner(case, setup)
    if symptom.kind == "accepted_invalid" and any(y.values is None for y in symptom.outcome.outputs.values()):
        runner = _SHAPES_ONLY if runner == _PLAIN else runner
    perturb = setup.fence is not None or isinstance(verdict, Unspecified)
    text = script(
        case,
        verdict,
        symptom,
        imports=_imports(provider),
        version="'onnxruntime', ort.__version__",
        load=_load(provider, setup, runner, perturb),
        declare_outputs=False,
        baseline="load(model, ort.GraphOptimizationLevel.ORT_DISABLE_ALL)",
        gist=gist(symptom.outcome.message),
        fences=True,
    )
    test = regression_test(case, verdict, symptom)
    return {"repro.py": text} | ({"regression_test.cc": test} if test else {})


def _imports(provider: Provider) -> str:
    env = {"ORT_DISABLE_TELEMETRY": "1", **provider.env}
    lines = [*(f"os.environ[{name!r}] = {value!r}" for name, value in env.items()), "import onnxruntime as ort", ""]
    if provider.name == CUDA:
        lines.append("if hasattr(ort, 'preload_dlls'):\n    ort.preload_dlls()")
    if provider.name != CPU:
        # Otherwise a build without the provider would refuse the model, and so pass for a fix.
        lines.append(f"assert {provider.name!r} in ort.get_available_providers(), 'this build lacks the provider'")
    return "\n".join(lines)


def _load(provider: Provider, setup: Setup, runner: str, perturb: bool) -> str:
    lines = [
        "options = ort.SessionOptions()",
        "options.graph_optimization_level = level",
        f"options.intra_op_num_threads = {setup.threads}",
    ]
    if not setup.arena:
        lines.append("options.enable_cpu_mem_arena = options.enable_mem_pattern = False")
    lines += [f"options.add_session_config_entry({key!r}, {value!r})" for key, value in provider.session.items()]
    if perturb:
        lines.append(_PERTURB)
    chosen = (provider.name, provider.options) if provider.options else provider.name
    if provider.name == CPU:
        lines.append(f"session = ort.InferenceSession(model.SerializeToString(), options, providers=[{chosen!r}])")
    else:
        lines += [
            f"providers = [{chosen!r}]",
            "session = ort.InferenceSession(model.SerializeToString(), options, providers, enable_fallback=False)",
            "session.disable_fallback()  # For releases that ignore enable_fallback.",
        ]
    level = "ORT_ENABLE_ALL" if setup.optimise else "ORT_DISABLE_ALL"
    body = "\n".join([*lines, runner if runner == _PLAIN else f"\n{runner}"])
    return f"def load(model, level=ort.GraphOptimizationLevel.{level}):\n{textwrap.indent(body, '    ')}"


def _runner(case: Case, setup: Setup) -> str:
    at_end = setup.fence == "end"
    if fits_numpy(case):
        return _FENCED.format(at_end=at_end) if setup.fence else _PLAIN
    raw = "np.frombuffer(tensor.raw_data, np.uint8)"
    if setup.fence:
        place = f"fenced({raw}, at_end={at_end})"
        return _BOUND.format(place=place, fenced_outputs=_BOUND_OUTPUTS.format(at_end=at_end))
    return _BOUND.format(place=f"{raw}.copy()", fenced_outputs="")

// The worker of acl-neon.
#define LAYER(name) NE##name

#include "arm_compute/runtime/NEON/NEFunctions.h"
#include "arm_compute/runtime/Scheduler.h"
#include "arm_compute/runtime/Tensor.h"
#include "fenced.h"
#include "layers.h"
#include "naming.h"
#include "serve.h"

// So that a kernel which reads a stack variable before writing it does the same thing whatever ran before.
__attribute__((noinline)) static void clear_stack() {
    char below[1 << 15];
    explicit_bzero(below, sizeof below);
}

// Runs over an output that is full of `poison`, and returns the elements that still hold it.
static std::vector<size_t> run_poisoned(Call<Tensor> &call, char poison) {
    const Tensor &y = call.output().tensor;
    std::memset(y.buffer(), poison, y.info()->total_size());
    clear_stack();
    call.run();
    const std::string data = call.output().read(), element(y.info()->element_size(), poison);
    std::vector<size_t> poisoned;
    for (size_t at = data.find(element); at != std::string::npos; at = data.find(element, at + 1))
        if (at % element.size() == 0) poisoned.push_back(at);
    return poisoned;
}

// A result may equal one poison by chance, but not two.
static bool run_leaves_output_unwritten(Call<Tensor> &call) {
    const std::vector<size_t> first = run_poisoned(call, '\xA5');
    if (first.empty()) return false;
    const std::vector<size_t> second = run_poisoned(call, '\x5A');
    return std::any_of(first.begin(), first.end(),
                       [&](size_t at) { return std::binary_search(second.begin(), second.end(), at); });
}

static Frame compute(const Json &spec, const Arrays &arrays, Guard guard) {
    std::map<std::string, Fenced> memory;
    Call<Tensor> call(spec);
    bind_layer(call);
    call.validate();
    if (call.too_large()) return call.output().reply_with_shape();
    call.configure();
    for (auto &entry : call.operands) {
        Tensor &tensor = entry.second.tensor;
        const auto placed = memory.emplace(std::piecewise_construct, std::tie(entry.first),
                                           std::make_tuple(tensor.info()->total_size(), guard));
        tensor.allocator()->import_memory(placed.first->second.data()).throw_if_error();
        if (entry.first != "y") entry.second.write(arrays.at(entry.first));
    }
    const bool unwritten = run_leaves_output_unwritten(call);
    const auto fault = [&](const std::string &what) { return Stopped{"memory", "NE" + call.function + what, "run"}; };
    for (auto &entry : call.operands) {
        if (!memory.at(entry.first).surroundings_intact()) throw fault(" wrote outside " + entry.first);
        if (entry.first == "y") continue;
        const std::string now = entry.second.read();
        if (std::memcmp(now.data(), arrays.at(entry.first), now.size())) throw fault(" changed " + entry.first);
    }
    if (unwritten) throw Stopped{"memory", "NE" + call.function + " left part of y unwritten", ""};
    return call.output().reply_with_values();
}

static Frame run(const Json &spec, const Json &mode, const Arrays &arrays) {
    const unsigned threads = mode.get("threads").get<int64_t>();
    if (Scheduler::get().num_threads() != threads) Scheduler::get().set_num_threads(threads);
    if (!mode.get("guarded").evaluate_as_boolean()) return compute(spec, arrays, Guard::NONE);
    compute(spec, arrays, Guard::BEFORE);
    return compute(spec, arrays, Guard::AFTER);
}

// This depends on the build and on the processor.
static bool computes_in_float16() {
    const TensorInfo x(TensorShape(2U, 2U), 1, DataType::F16), y(TensorShape(1U), 1, DataType::F16);
    return bool(NEPoolingLayer::validate(&x, &y, PoolingLayerInfo(PoolingType::MAX, 2, DataLayout::NCHW)));
}

int main() {
    Object details = describe_library();
    details["float16"] = Json(computes_in_float16() ? "yes" : "no");
    name_kernels();
    serve(details, run);
}

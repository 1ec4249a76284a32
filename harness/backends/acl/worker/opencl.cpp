// The worker of acl-cl.
#define LAYER(name) CL##name

#include "arm_compute/core/CL/CLKernelLibrary.h"
#include "arm_compute/runtime/CL/CLFunctions.h"
#include "arm_compute/runtime/CL/CLScheduler.h"
#include "arm_compute/runtime/CL/CLTensor.h"
#if __has_include("arm_compute/core/CL/kernels/CLWeightsReshapeKernel.h")
#include "arm_compute/core/CL/kernels/CLWeightsReshapeKernel.h"
#define HAS_WEIGHTS_RESHAPE
#endif
#include "layers.h"
#include "serve.h"
#include "uniform_groups.h"

static void bind_function(Call<CLTensor> &call) {
    const std::string &function = call.function;
    CLTensor *x = call.tensor("x"), *y = call.tensor("y");
    if (function == "BatchToSpaceLayer") {
        const int32_t block_x = call.integer("block_x"), block_y = call.integer("block_y");
        call.bind<CLBatchToSpaceLayer>(x, block_x, block_y, y);
    } else if (function == "ConvertFullyConnectedWeights") {
        call.bind<CLConvertFullyConnectedWeights>(x, y, tensor_shape(call.arguments.get("original")), call.layout);
    } else if (function == "WeightsReshapeKernel") {
#ifdef HAS_WEIGHTS_RESHAPE
        call.bind<CLWeightsReshapeKernel>(x, call.tensor("bias"), y, static_cast<unsigned>(call.integer("groups")));
#else
        throw Stopped{"unsupported", "this release does not expose CLWeightsReshapeKernel", ""};
#endif
    } else if (function == "NegLayer") {
        call.bind<CLNegLayer>(x, y);
    } else {
        bind_layer(call);
    }
}

// Every tensor starts without padding.
static void require_no_padding(Call<CLTensor> &call) {
    std::string changes;
    for (auto &entry : call.operands) {
        const PaddingSize padding = entry.second.tensor.info()->padding();
        if (padding.empty()) continue;
        changes += (changes.empty() ? "" : "; ") + entry.first + " to top " + std::to_string(padding.top) + ", right " +
                   std::to_string(padding.right) + ", bottom " + std::to_string(padding.bottom) + ", left " +
                   std::to_string(padding.left);
    }
    if (!changes.empty())
        throw Stopped{"memory", "CL" + call.function + "::configure() changed the padding of " + changes, "configure"};
}

static Frame compute(Call<CLTensor> &call, const Arrays &arrays) {
    for (auto &entry : call.operands) {
        CLTensor &tensor = entry.second.tensor;
        tensor.allocator()->allocate();
        tensor.map(true);
        std::memset(tensor.buffer(), 0xC7, tensor.info()->total_size());
        if (entry.first != "y") entry.second.write(arrays.at(entry.first));
        tensor.unmap();
    }
    call.run();
    CLScheduler::get().sync();
    call.output().tensor.map(true);
    const Frame reply = call.output().reply_with_values();
    call.output().tensor.unmap();
    return reply;
}

static Frame run(const Json &spec, const Arrays &arrays, bool real_device) {
    // Shapes are among a program's build options, so the cache would grow with nearly every case.
    CLKernelLibrary::get().clear_programs_cache();
    Call<CLTensor> call(spec);
    bind_function(call);
    call.validate();
    if (call.too_large()) return call.output().reply_with_shape();
    call.configure();
    if (spec.get("keeps_padding").evaluate_as_boolean()) require_no_padding(call);
    if (!real_device || !spec.get("has_values").evaluate_as_boolean()) return call.output().reply_with_shape();
    return compute(call, arrays);
}

int main() {
    try {
        if (!opencl_is_available()) throw std::runtime_error("libOpenCL.so does not load");
        allow_uniform_work_groups();
        CLScheduler::get().default_init();
    } catch (const std::exception &error) {
        send_frame({Json(Object{{"unavailable", Json(std::string("OpenCL does not start: ") + error.what())}}), ""});
        return 0;
    }
    const cl::Device &device = CLKernelLibrary::get().get_device();
    const std::string name = device.getInfo<CL_DEVICE_NAME>().c_str();
    const bool real_device = name.find("stand-in") == std::string::npos;
    Object details = describe_library();
    details["device"] = Json(name);
    details["float16"] =
        Json(device.getInfo<CL_DEVICE_EXTENSIONS>().find("cl_khr_fp16") != std::string::npos ? "yes" : "no");
    if (!real_device)
        details["checks"] = Json("tensor padding, shapes and rejections only: the stand-in OpenCL computes nothing");
    serve(details,
          [=](const Json &spec, const Json &, const Arrays &arrays) { return run(spec, arrays, real_device); });
}

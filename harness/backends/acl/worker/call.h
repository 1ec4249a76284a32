// One call of a library function: its operands, and the steps validate, configure and run.
#pragma once

#include <functional>
#include <memory>

#include "arm_compute/core/Error.h"
#include "operand.h"

// Beyond these, a call is validated and no more: an emulator would take so long that it passed for a hang.
constexpr double MAX_OUTPUT_ELEMENTS = 1 << 21, MAX_PRODUCTS = 1 << 25;

// Runs a step of the library's, whose exceptions are its rejections.
template <class Step>
void library_step(const char *phase, Step step) {
    try {
        step();
    } catch (const std::bad_alloc &) {
        throw;
    } catch (const std::exception &error) {
        throw Stopped{"rejected", std::string("exception: ") + error.what(), phase};
    }
}

template <class Tensor>
class Call {
public:
    const std::string function;
    const Json &arguments;
    const DataLayout layout;
    std::map<std::string, Operand<Tensor>> operands;

    explicit Call(const Json &call)
        : function(call.get("function").to_str()),
          arguments(call.get("arguments")),
          layout(data_layout(call.get("layout").to_str())),
          products_(call.get("products").get<double>()) {
        for (const auto &spec : call.get("operands").get<Object>())
            operands.emplace(std::piecewise_construct, std::tie(spec.first), std::tie(spec.second, layout));
    }

    // Null for an optional operand that is absent.
    Tensor *tensor(const char *role) { return operands.count(role) ? &operands.at(role).tensor : nullptr; }
    Operand<Tensor> &output() { return operands.at("y"); }
    int64_t integer(const char *name) const { return arguments.get(name).template get<int64_t>(); }
    std::string text(const char *name) const { return arguments.get(name).to_str(); }

    // `validate` takes the same arguments as `configure`, with each tensor's info in place of the tensor.
    template <class Function, class... Arguments>
    void bind(Arguments... given) {
        const auto instance = std::make_shared<Function>();
        validate_ = [=] { return Function::validate(info_of(given)...); };
        configure_ = [=] { instance->configure(given...); };
        run_ = [=] { run_function(*instance, 0); };
    }

    void validate() {
        Status status;
        library_step("validate", [&] { status = validate_(); });
        if (!status) throw Stopped{"rejected", "Status: " + status.error_description(), "validate"};
    }
    void configure() { library_step("configure", configure_); }
    void run() { library_step("run", run_); }

    bool too_large() {
        double elements = 1;
        for (size_t size : output().tensor.info()->tensor_shape()) elements *= size;
        return elements > MAX_OUTPUT_ELEMENTS || elements * products_ > MAX_PRODUCTS;
    }

private:
    static ITensorInfo *info_of(Tensor *tensor) { return tensor ? tensor->info() : nullptr; }
    template <class Other>
    static Other info_of(Other other) {
        return other;
    }

    template <class Function>
    static auto run_function(Function &instance, int) -> decltype(instance.run()) {
        instance.run();
    }
    template <class Kernel>
    static void run_function(Kernel &, long) {}  // A bare kernel has no values to check.

    const double products_;
    std::function<Status()> validate_;
    std::function<void()> configure_, run_;
};

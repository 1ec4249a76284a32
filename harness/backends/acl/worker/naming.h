// A scheduler that notes the name of each kernel, and then hands it to the library's own scheduler.
#pragma once

#include <algorithm>

#include "arm_compute/core/CPP/ICPPKernel.h"
#include "arm_compute/runtime/Scheduler.h"
#include "kernel_log.h"

// Releases differ in `schedule_op`. In a template, the form that overrides nothing is never compiled.
template <class Base>
class NamingScheduler : public Base {
public:
    using Hints = typename Base::Hints;
    using Workloads = std::vector<typename Base::Workload>;

    explicit NamingScheduler(Base &real) : real_(real) {}

    void set_num_threads(unsigned count) override { real_.set_num_threads(count); }
    unsigned num_threads() const override { return real_.num_threads(); }

    void schedule(arm_compute::ICPPKernel *kernel, const Hints &hints) override {
        real_.schedule(noted(kernel), hints);
    }
    void schedule_op(arm_compute::ICPPKernel *kernel, const Hints &hints, arm_compute::ITensorPack &tensors) {
        real_.schedule_op(noted(kernel), hints, tensors);
    }
    void schedule_op(arm_compute::ICPPKernel *kernel, const Hints &hints, const arm_compute::Window &window,
                     arm_compute::ITensorPack &tensors) {
        real_.schedule_op(noted(kernel), hints, window, tensors);
    }

protected:
    void run_workloads(Workloads &workloads) override { real_.run_tagged_workloads(workloads, nullptr); }

private:
    // A name is a class, and often a slash and the micro-kernel: "CpuPool2dKernel/neon_fp32_nhwc_poolMxN".
    static arm_compute::ICPPKernel *noted(arm_compute::ICPPKernel *kernel) {
        std::string name = kernel && kernel->name() ? kernel->name() : "";
        std::replace(name.begin(), name.end(), '/', ' ');
        if (!name.empty()) note_path("acl " + name);
        return kernel;
    }

    Base &real_;
};

inline void name_kernels() {
    using namespace arm_compute;
    Scheduler::set(std::make_shared<NamingScheduler<IScheduler>>(Scheduler::get()));
}

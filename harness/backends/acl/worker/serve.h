// The conversation of serve.py: say hello, then answer each request as soon as it has run.
#pragma once

#include <dlfcn.h>
#include <execinfo.h>

#include <csignal>
#include <functional>

#include "arm_compute/core/Version.h"
#include "kernel_log.h"
#include "wire.h"

using Runner = std::function<Frame(const Json &call, const Json &mode, const Arrays &arrays)>;

inline Object describe_library() {
    const std::string text = arm_compute::build_information();
    const auto word_after = [&](const std::string &label) {
        const size_t found = text.find(label), start = found + label.size();
        return found == std::string::npos ? "unknown" : text.substr(start, text.find_first_of(" \n", start) - start);
    };
    const std::string version = word_after("arm_compute_version=");
    Dl_info library{};
    dladdr(reinterpret_cast<void *>(&arm_compute::build_information), &library);
    Object details{{"version", Json(version.substr(version[0] == 'v'))}, {"library", Json(library.dli_fname)}};
    if (word_after("Git hash=") != "unknown") details["commit"] = Json(word_after("Git hash="));
    return details;
}

inline void print_backtrace(int signum) {
    constexpr char MARK[] = "\nnative backtrace:\n";
    constexpr int OWN_FRAMES = 2;  // This handler, and the kernel's return to it.
    void *frames[40];
    signal(signum, SIG_DFL);
    const int count = backtrace(frames, 40) - OWN_FRAMES;
    if (count > 0 && write(STDERR_FILENO, MARK, sizeof MARK - 1) > 0)
        backtrace_symbols_fd(frames + OWN_FRAMES, count, STDERR_FILENO);
    raise(signum);
}

inline void print_backtrace_on_fatal_signal() {
    void *frame;
    backtrace(&frame, 1);       // The first call loads the unwinder, which allocates.
    static char room[1 << 18];  // The fault may be that the stack has run out.
    const stack_t stack{room, 0, sizeof room};
    sigaltstack(&stack, nullptr);
    struct sigaction action{};
    action.sa_handler = print_backtrace;
    action.sa_flags = SA_ONSTACK;
    for (int signum : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) sigaction(signum, &action, nullptr);
}

inline Frame failure(const Stopped &stop) {
    // What wrote outside a tensor may have damaged the heap too.
    const bool replace = stop.status == "resource" || (stop.status == "memory" && stop.phase == "run");
    return {Json(Object{{"status", Json(stop.status)},
                        {"message", Json(stop.message)},
                        {"phase", Json(stop.phase)},
                        {"replace", Json(replace)}}),
            ""};
}

inline Frame answer(const Runner &run, const Json &job, const std::string &variant, const Arrays &arrays) {
    try {
        const Json &mode = job.get("variants").get(variant);
        return run(job.get("calls").get(mode.get("layout").to_str()), mode, arrays);
    } catch (const Stopped &stop) {
        return failure(stop);
    } catch (const std::bad_alloc &) {
        return failure({"resource", "out of memory", ""});
    } catch (const std::exception &error) {
        return failure({"harness_error", error.what(), ""});
    }
}

[[noreturn]] inline void serve(const Object &details, const Runner &run) {
    send_frame({Json(Object{{"details", Json(details)}}), ""});
    for (;;) {
        const Frame frame = receive_frame();
        if (frame.header.get("backtrace").evaluate_as_boolean()) print_backtrace_on_fatal_signal();
        for (const Json &request : frame.header.get("requests").get<List>()) {
            const Arrays arrays = unpack(request.get("arrays"), frame.payload);
            for (const Json &variant : request.get("variants").get<List>())
                send_frame(with_paths(answer(run, request.get("job"), variant.to_str(), arrays)));
        }
    }
}

// The file of kernel_log.py, from which the harness learns the kernels of a run that dies.
#pragma once

#include <algorithm>

#include "wire.h"

constexpr int KERNEL_LOG = 4;

inline std::vector<std::string> &noted_paths() {
    static std::vector<std::string> paths;
    return paths;
}

inline void note_path(const std::string &path) {
    std::vector<std::string> &paths = noted_paths();
    if (std::find(paths.begin(), paths.end(), path) != paths.end()) return;
    paths.push_back(path);
    const std::string line = "kernel," + path + "\n";
    write(KERNEL_LOG, line.data(), line.size());
}

// Ends a run. One that was refused has run no kernel to its end.
inline Frame with_paths(Frame reply) {
    std::vector<std::string> &paths = noted_paths();
    const std::string status = reply.header.get("status").to_str();
    if (status == "ok" || status == "memory")
        reply.header.get<Object>()["paths"] = Json(List(paths.begin(), paths.end()));
    if (!paths.empty()) ftruncate(KERNEL_LOG, 0);
    paths.clear();
    return reply;
}

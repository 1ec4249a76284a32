// Lets the library run on an OpenCL device that lacks non-uniform work groups, such as PoCL's.
//
// The library refuses such a device. But work groups of one item are always uniform, so it is enough to advertise
// Arm's extension, drop its build flag, and force that group size.
#pragma once

#include <cstring>
#include <string>

#include "arm_compute/core/CL/OpenCL.h"

inline void allow_uniform_work_groups() {
    static const std::string EXTENSION = "cl_arm_non_uniform_work_group_size";
    static const std::string FLAG = "-cl-arm-non-uniform-work-group-size";
    static const std::string extensions = cl::Device::getDefault().getInfo<CL_DEVICE_EXTENSIONS>().c_str();
    if (extensions.find(EXTENSION) != std::string::npos) return;

    arm_compute::CLSymbols &symbols = arm_compute::CLSymbols::get();
    symbols.clGetDeviceInfo_ptr = [real = symbols.clGetDeviceInfo_ptr](cl_device_id device, cl_device_info name,
                                                                       size_t room, void *value, size_t *size) {
        if (name != CL_DEVICE_EXTENSIONS && name != CL_DEVICE_VERSION) return real(device, name, room, value, size);
        // From version 2.0 the library takes non-uniform groups for granted, and builds for that language.
        const std::string text = name == CL_DEVICE_VERSION ? "OpenCL 1.2" : extensions + " " + EXTENSION;
        if (size) *size = text.size() + 1;
        if (value && room > text.size()) std::strcpy(static_cast<char *>(value), text.c_str());
        return CL_SUCCESS;
    };
    symbols.clBuildProgram_ptr = [real = symbols.clBuildProgram_ptr](cl_program program, cl_uint count, auto devices,
                                                                     const char *options, auto notify, void *data) {
        std::string kept = options ? options : "";
        if (kept.find(FLAG) != std::string::npos) kept.erase(kept.find(FLAG), FLAG.size());
        return real(program, count, devices, kept.c_str(), notify, data);
    };
    symbols.clEnqueueNDRangeKernel_ptr = [real = symbols.clEnqueueNDRangeKernel_ptr](
                                             cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                                             const size_t *offset, const size_t *global, const size_t *,
                                             auto... events) {
        const size_t local[] = {1, 1, 1};
        return real(queue, kernel, rank, offset, global, local, events...);
    };
}

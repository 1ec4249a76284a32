// A libOpenCL.so that names a Mali device and computes nothing. It is enough for validate() and configure(), which
// are host code. Handles are plain pointers, and only buffers have any state.
#include <cstdint>
#include <cstdlib>
#include <cstring>

using Handle = void *;

namespace {
constexpr int SUCCESS = 0;
char everything;

struct Buffer {
    int references;
    size_t size;
    char *bytes;
};

Handle created(int *error, Handle handle = &everything) {
    if (error) *error = SUCCESS;
    return handle;
}

int give(const void *data, size_t length, size_t room, void *value, size_t *size) {
    if (size) *size = length;
    if (value) std::memcpy(value, data, length < room ? length : room);
    return SUCCESS;
}

int give(const char *text, size_t room, void *value, size_t *size) {
    return give(text, std::strlen(text) + 1, room, value, size);
}

int give(uint64_t number, size_t room, void *value, size_t *size) {
    return give(&number, sizeof number, room, value, size);
}

int give_one_handle(Handle *handles, uint32_t *count) {
    if (handles) *handles = &everything;
    if (count) *count = 1;
    return SUCCESS;
}
}  // namespace

extern "C" {
int clGetPlatformIDs(uint32_t, Handle *platforms, uint32_t *count) { return give_one_handle(platforms, count); }
int clGetDeviceIDs(Handle, uint64_t, uint32_t, Handle *devices, uint32_t *count) {
    return give_one_handle(devices, count);
}
int clGetPlatformInfo(Handle, uint32_t, size_t room, void *value, size_t *size) {
    return give("OpenCL 1.2 ", room, value, size);
}

int clGetDeviceInfo(Handle, uint32_t name, size_t room, void *value, size_t *size) {
    switch (name) {
    case 0x102B: /* NAME */ return give("Mali-G76 (stand-in)", room, value, size);
    case 0x102D: /* DRIVER_VERSION */
    case 0x102F: /* VERSION */ return give("OpenCL 1.2 ", room, value, size);
    case 0x1030: /* EXTENSIONS */ return give("cl_khr_fp16 cl_arm_non_uniform_work_group_size", room, value, size);
    case 0x1031: /* PLATFORM */ return give(reinterpret_cast<uint64_t>(&everything), room, value, size);
    case 0x1002: /* MAX_COMPUTE_UNITS */ return give(uint64_t{8}, room, value, size);
    default: return give(uint64_t{0}, room, value, size);
    }
}

int clGetContextInfo(Handle, uint32_t, size_t room, void *value, size_t *size) {
    return give(reinterpret_cast<uint64_t>(&everything), room, value, size);  // Only its devices are asked for.
}

int clGetProgramInfo(Handle, uint32_t, size_t, void *, size_t *size) { return give("", 0, 0, nullptr, size); }
int clGetKernelInfo(Handle, uint32_t, size_t room, void *value, size_t *size) { return give("", room, value, size); }

int clGetKernelWorkGroupInfo(Handle, Handle, uint32_t, size_t room, void *value, size_t *size) {
    return give(uint64_t{256}, room, value, size);
}

Handle clCreateContext(void *, uint32_t, void *, void *, void *, int *error) { return created(error); }
Handle clCreateContextFromType(void *, uint64_t, void *, void *, int *error) { return created(error); }
Handle clCreateCommandQueue(Handle, Handle, uint64_t, int *error) { return created(error); }
Handle clCreateCommandQueueWithProperties(Handle, Handle, void *, int *error) { return created(error); }
Handle clCreateProgramWithSource(Handle, uint32_t, void *, void *, int *error) { return created(error); }
Handle clCreateKernel(Handle, const char *, int *error) { return created(error); }

Handle clCreateBuffer(Handle, uint64_t, size_t size, void *, int *error) {
    return created(error, new Buffer{1, size, nullptr});
}
int clRetainMemObject(Buffer *buffer) { return ++buffer->references, SUCCESS; }

int clReleaseMemObject(Buffer *buffer) {
    if (--buffer->references == 0) {
        std::free(buffer->bytes);
        delete buffer;
    }
    return SUCCESS;
}

void *clEnqueueMapBuffer(Handle, Buffer *buffer, uint32_t, uint64_t, size_t offset, size_t, uint32_t, void *, void *,
                         int *error) {
    if (!buffer->bytes) buffer->bytes = static_cast<char *>(std::calloc(buffer->size, 1));
    return created(error, buffer->bytes + offset);
}

#define SUCCEEDS(name) \
    int name() { return SUCCESS; }
#define COUNTED(object)        \
    SUCCEEDS(clRetain##object) \
    SUCCEEDS(clRelease##object)
COUNTED(CommandQueue)
COUNTED(Context)
COUNTED(Device)
COUNTED(Event)
COUNTED(Kernel)
COUNTED(Program)
SUCCEEDS(clBuildProgram)
SUCCEEDS(clSetKernelArg)
SUCCEEDS(clFinish)
SUCCEEDS(clFlush)
SUCCEEDS(clEnqueueNDRangeKernel)
SUCCEEDS(clEnqueueUnmapMemObject)
SUCCEEDS(clEnqueueWriteBuffer)
}

// A library tensor, and how its dimensions map to the axes of an array on the wire.
#pragma once

#include <cstring>

#include "arm_compute/core/ITensor.h"
#include "arm_compute/core/TensorInfo.h"
#include "arm_compute/core/Utils.h"
#include "wire.h"

#if __has_include("arm_compute/runtime/NEON/functions/NEPooling3dLayer.h")
#define HAS_3D
#endif

using namespace arm_compute;

inline DataType data_type(const std::string &name) {
    if (name == "BFLOAT16") return DataType::BFLOAT16;  // The library has no name for it.
    for (int code = 0; code <= int(DataType::SIZET); ++code)
        if (string_from_data_type(DataType(code)) == name) return DataType(code);
    throw std::invalid_argument("the library has no type " + name);
}

inline DataLayout data_layout(const std::string &name) {
#ifdef HAS_3D
    if (name == "NDHWC") return DataLayout::NDHWC;
#else
    if (name == "NDHWC") throw Stopped{"unsupported", "this release has no 3-D functions", ""};
#endif
    return name == "NHWC" ? DataLayout::NHWC : DataLayout::NCHW;
}

inline TensorShape tensor_shape(const Json &dimensions) {
    TensorShape shape(1U);
    size_t dimension = 0;
    for (int64_t size : integers(dimensions)) shape.set(dimension++, size);
    return shape;
}

template <class Tensor>
class Operand {
public:
    Tensor tensor;

    Operand(const Json &spec, DataLayout layout) : spec_(spec), axes_(integers(spec.get("axes"))), layout_(layout) {
        if (spec.get("dimensions").is<List>()) init(tensor_shape(spec.get("dimensions")));
    }

    void init(const TensorShape &shape) {
        TensorInfo info(shape, 1, data_type(spec_.get("type").to_str()));
        info.set_data_layout(layout_);
        std::vector<float> scales;
        for (int64_t bits : integers(spec_.get("scale_bits"))) {
            scales.emplace_back();
            std::memcpy(&scales.back(), &bits, sizeof(float));
        }
        if (info.data_type() == DataType::QSYMM8_PER_CHANNEL)
            info.set_quantization_info(QuantizationInfo(scales));
        else if (!scales.empty())
            info.set_quantization_info(QuantizationInfo(scales[0], spec_.get("offset").get<int64_t>()));
        tensor.allocator()->init(info);
    }

    void write(const char *data) {
        for_each_run(
            [&](uint8_t *elements, size_t offset, size_t size) { std::memcpy(elements, data + offset, size); });
    }

    std::string read() const {
        std::string data(tensor.info()->tensor_shape().total_size() * tensor.info()->element_size(), '\0');
        for_each_run(
            [&](uint8_t *elements, size_t offset, size_t size) { std::memcpy(&data[offset], elements, size); });
        return data;
    }

    Frame reply_with_values() const {
        const List listing{Json(List{spec_.get("name"), spec_.get("dtype"), shape(), Json(int64_t{0})})};
        return {Json(Object{{"status", Json("ok")}, {"arrays", Json(listing)}}), read()};
    }

    Frame reply_with_shape() const {
        const Object shapes{{spec_.get("name").to_str(), Json(List{spec_.get("dtype"), shape()})}};
        return {Json(Object{{"status", Json("ok")}, {"shapes", Json(shapes)}}), ""};
    }

private:
    Json shape() const {
        List sizes;
        for (int64_t dimension : axes_)
            sizes.emplace_back(static_cast<int64_t>(tensor.info()->tensor_shape()[dimension]));
        return Json(sizes);
    }

    // Visits the elements in the wire's order, a whole row at a time where rows are contiguous in the tensor.
    template <class Visit>
    void for_each_run(Visit visit) const {
        const ITensorInfo &info = *tensor.info();
        if (info.tensor_shape().total_size() == 0) return;
        std::vector<size_t> sizes, steps;
        for (int64_t dimension : axes_) {
            sizes.push_back(info.tensor_shape()[dimension]);
            steps.push_back(info.strides_in_bytes()[dimension]);
        }
        size_t run = info.element_size(), count = sizes.size();
        if (count && axes_.back() == 0) run *= sizes[--count];
        std::vector<size_t> index(count);
        uint8_t *elements = tensor.buffer() + info.offset_first_element_in_bytes();
        for (size_t offset = 0;; offset += run) {
            visit(elements, offset, run);
            size_t axis = count;
            for (; axis && ++index[axis - 1] == sizes[axis - 1]; --axis) {
                elements -= (sizes[axis - 1] - 1) * steps[axis - 1];
                index[axis - 1] = 0;
            }
            if (!axis) return;
            elements += steps[axis - 1];
        }
    }

    const Json &spec_;
    std::vector<int64_t> axes_;
    DataLayout layout_;
};

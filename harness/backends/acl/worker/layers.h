// The functions that NEON and OpenCL both have. A driver defines LAYER to name the classes of one of them.
#pragma once

#include <map>

#include "arm_compute/core/PixelValue.h"
#include "arm_compute/core/utils/misc/ShapeCalculator.h"
#include "call.h"

inline Size2D size_2d(const Json &pair) { return Size2D(integers(pair).at(0), integers(pair).at(1)); }

inline DimensionRoundingType rounding(const Json &arguments) {
    return arguments.get("rounding").to_str() == "CEIL" ? DimensionRoundingType::CEIL : DimensionRoundingType::FLOOR;
}

inline PoolingType pooling_type(const Json &arguments) {
    return arguments.get("pool").to_str() == "MAX" ? PoolingType::MAX : PoolingType::AVG;
}

inline bool excludes_padding(const Json &arguments) { return arguments.get("exclude_padding").get<bool>(); }

inline PadStrideInfo pad_stride(const Json &arguments) {
    const auto stride = integers(arguments.get("stride")), pads = integers(arguments.get("pads"));
    return PadStrideInfo(stride.at(0), stride.at(1), pads.at(0), pads.at(1), pads.at(2), pads.at(3),
                         rounding(arguments));
}

inline ActivationLayerInfo activation(const Json &arguments) {
    if (!arguments.contains("activation")) return ActivationLayerInfo();
    using Function = ActivationLayerInfo::ActivationFunction;
    static const std::map<std::string, Function> functions = {
        {"RELU", Function::RELU},         {"LU_BOUNDED_RELU", Function::LU_BOUNDED_RELU},
        {"LOGISTIC", Function::LOGISTIC}, {"LEAKY_RELU", Function::LEAKY_RELU},
        {"TANH", Function::TANH},         {"HARD_SWISH", Function::HARD_SWISH}};
    const List &ab = arguments.get("activation_ab").get<List>();
    return ActivationLayerInfo(functions.at(arguments.get("activation").to_str()), ab.at(0).get<double>(),
                               ab.at(1).get<double>());
}

inline PaddingList padding_list(const Json &pairs) {
    PaddingList padding;
    for (const Json &pair : pairs.get<List>()) padding.emplace_back(integers(pair).at(0), integers(pair).at(1));
    return padding;
}

inline PixelValue pixel_value(int64_t bits) {
    PixelValue pixel;
    pixel.value.s64 = bits;
    return pixel;
}

inline PaddingMode padding_mode(const std::string &name) {
    return name == "REFLECT"     ? PaddingMode::REFLECT
           : name == "SYMMETRIC" ? PaddingMode::SYMMETRIC
                                 : PaddingMode::CONSTANT;
}

#ifdef HAS_3D
inline Size3D size_3d(const Json &sizes) {
    return Size3D(integers(sizes).at(0), integers(sizes).at(1), integers(sizes).at(2));
}

template <class Tensor>
void bind_3d_layer(Call<Tensor> &call) {
    using namespace misc::shape_calculator;
    const Json &arguments = call.arguments;
    Tensor *x = call.tensor("x"), *w = call.tensor("w"), *y = call.tensor("y");
    const auto sides = integers(arguments.get("pads"));
    const Padding3D pads(sides.at(0), sides.at(1), sides.at(2), sides.at(3), sides.at(4), sides.at(5));
    const Size3D stride = size_3d(arguments.get("stride"));
    if (call.function == "Conv3D") {
        const Conv3dInfo settings(stride, pads, ActivationLayerInfo(), Size3D(1, 1, 1), rounding(arguments), false);
        call.output().init(compute_conv3d_shape(x->info()->tensor_shape(), w->info()->tensor_shape(), settings));
        call.template bind<LAYER(Conv3D)>(x, w, call.tensor("bias"), y, settings);
    } else {
        const Pooling3dLayerInfo pool(pooling_type(arguments), size_3d(arguments.get("kernel")), stride, pads,
                                      excludes_padding(arguments), false, rounding(arguments));
        call.output().init(compute_pool3d_shape(x->info()->tensor_shape(), pool));
        call.template bind<LAYER(Pooling3dLayer)>(x, y, pool);
    }
}
#endif

// A windowed function's output shape comes from the library's own calculator. So it is under test too, and no
// invalid case is rejected for a shape that the harness made up.
template <class Tensor>
void bind_layer(Call<Tensor> &call) {
#ifdef HAS_3D
    if (call.layout == DataLayout::NDHWC) return bind_3d_layer(call);
#endif
    using namespace misc::shape_calculator;
    const std::string &function = call.function;
    const Json &arguments = call.arguments;
    Tensor *x = call.tensor("x"), *w = call.tensor("w"), *bias = call.tensor("bias"), *y = call.tensor("y");
    const bool nhwc = call.layout == DataLayout::NHWC;
    const size_t width = nhwc ? 1 : 0, height = width + 1, channel = nhwc ? 0 : 2;
    const auto size = [](Tensor *tensor, size_t dimension) { return tensor->info()->dimension(dimension); };

    if (function == "ConvolutionLayer" || function == "DepthwiseConvolutionLayer") {
        const bool depthwise = function != "ConvolutionLayer";
        const PadStrideInfo window = pad_stride(arguments);
        const Size2D dilation = size_2d(arguments.get("dilation"));
        const auto sizes =
            scaled_dimensions(size(x, width), size(x, height), size(w, width), size(w, height), window, dilation);
        TensorShape shape = x->info()->tensor_shape();
        shape.set(width, sizes.first).set(height, sizes.second).set(channel, size(w, depthwise ? channel : 3));
        call.output().init(shape);
        const unsigned factor = call.integer(depthwise ? "multiplier" : "groups");
        if (depthwise)
            call.template bind<LAYER(DepthwiseConvolutionLayer)>(x, w, bias, y, window, factor, activation(arguments),
                                                                 dilation);
        else
            call.template bind<LAYER(ConvolutionLayer)>(x, w, bias, y, window, WeightsInfo(), dilation,
                                                        activation(arguments), false, factor);
    } else if (function == "DeconvolutionLayer") {
        const PadStrideInfo window = pad_stride(arguments);
        const auto sizes =
            deconvolution_output_dimensions(size(x, width), size(x, height), size(w, width), size(w, height), window);
        call.output().init(compute_deconvolution_output_shape(sizes, *x->info(), *w->info()));
        call.template bind<LAYER(DeconvolutionLayer)>(x, w, bias, y, window);
    } else if (function == "PoolingLayer") {
        const PoolingLayerInfo pool(pooling_type(arguments), size_2d(arguments.get("kernel")), call.layout,
                                    pad_stride(arguments), excludes_padding(arguments));
        call.output().init(compute_pool_shape(*x->info(), pool));
        call.template bind<LAYER(PoolingLayer)>(x, y, pool);
    } else if (function == "PadLayer") {
        call.template bind<LAYER(PadLayer)>(x, y, padding_list(arguments.get("padding")),
                                            pixel_value(call.integer("value_bits")), padding_mode(call.text("mode")));
    } else if (function == "DepthToSpaceLayer") {
        call.template bind<LAYER(DepthToSpaceLayer)>(x, y, static_cast<int32_t>(call.integer("block")));
    } else if (function == "SpaceToDepthLayer") {
        call.template bind<LAYER(SpaceToDepthLayer)>(x, y, static_cast<int32_t>(call.integer("block")));
    } else if (function == "FlattenLayer") {
        call.template bind<LAYER(FlattenLayer)>(x, y);
    } else if (function == "ReshapeLayer") {
        call.template bind<LAYER(ReshapeLayer)>(x, y);
    } else if (function == "QuantizationLayer") {
        call.template bind<LAYER(QuantizationLayer)>(x, y);
    } else if (function == "DequantizationLayer") {
        call.template bind<LAYER(DequantizationLayer)>(x, y);
    } else {
        throw std::invalid_argument("the driver has no function " + function);
    }
}

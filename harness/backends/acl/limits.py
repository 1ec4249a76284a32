"""The valid calls that the Arm Compute Library declines on purpose."""

from .call import FLOATS, Call


def limit(call: Call, prefix: str, version: str) -> str | None:
    """Each of these is a check in the library's source that names what it does not do, or a type that it lacks."""
    given, x = call.arguments, call.operands["x"]
    if call.function == "PadLayer":
        return _pad_limit(call, prefix)
    if call.function == "DepthToSpaceLayer" and given["block"] == 1:
        return "DepthToSpace takes a block of at least 2"
    if call.function in ("ReshapeLayer", "FlattenLayer") and _is_exotic(x.dtype):
        return f"reshaping has no kernel for {x.dtype}"
    if call.function == "DeconvolutionLayer":
        return _deconvolution_limit(call, prefix, version)
    return _pool_limit(call, prefix) if "pool" in given else None


def second_fault(call: Call) -> str | None:
    """With a stride of 0 the oracle works out no sizes, yet the library may be right to complain of one."""
    given, operands = call.arguments, call.operands
    sizes = (operands["x"].shape or ())[:1:-1]
    kernel = given.get("kernel") or (operands["w"].shape or ())[:1:-1]
    for axis, (n, k) in enumerate(zip(sizes, kernel, strict=False)):
        pads = sum(given["pads"][2 * axis : 2 * axis + 2])
        if call.function == "DeconvolutionLayer":
            fits = (n - 1) * given["stride"][axis] + k > pads and pads <= 2 * (k - 1)
        else:
            fits = (k - 1) * given.get("dilation", [1] * 3)[axis] < n + pads
        if not fits:
            return "the window does not fit either, so the rejection says nothing of the stride"
    return None


def _pool_limit(call: Call, prefix: str) -> str | None:
    kernel, pads, in_3d = call.arguments["kernel"], call.arguments["pads"], call.layout == "NDHWC"
    if prefix == "CL" and in_3d and call.arguments["rounding"] == "CEIL" and pads[::2] != pads[1::2]:
        return "OpenCL 3-D pooling rounds up only with symmetric pads"
    counts_pads = call.arguments["pool"] == "AVG" and not call.arguments["exclude_padding"]
    declines_to_count = in_3d or (prefix == "NE" and call.layout == "NHWC" and any(pads))
    if declines_to_count and counts_pads and call.operands["x"].dtype not in FLOATS:
        return "this 8-bit channels-last average does not count padding"
    takes_wide_pads = prefix == "NE" and not in_3d and call.operands["x"].dtype in FLOATS
    if not takes_wide_pads and any(pad >= kernel[side // 2] for side, pad in enumerate(pads)):
        return "a pool's pads are smaller than its kernel"
    return None


def _deconvolution_limit(call: Call, prefix: str, version: str) -> str | None:
    width, height, *_ = (*reversed((call.operands["w"].shape or ())[2:]), 1)
    left, right, top, bottom = call.arguments["pads"]
    if version == "20.08" and width != height:
        return "this release's deconvolution takes square kernels only"
    if prefix == "NE" and (left + right > 2 * (width - 1) or top + bottom > 2 * (height - 1)):
        return "NEON deconvolution crops no more than its kernel adds"
    return None


def _pad_limit(call: Call, prefix: str) -> str | None:
    x, count, mirrored = call.operands["x"], len(call.arguments["padding"]), call.arguments["mode"] != "CONSTANT"
    if prefix == "CL":
        if mirrored and count > 3:
            return "OpenCL Pad reflects the three fastest dimensions only"
        if count > 1 and max((x.dimensions or ())[count - 1 :]) == 1:
            return "OpenCL Pad cannot pad an outer dimension of size 1, which a TensorShape drops"
        lacks_type = _is_exotic(x.dtype)
    else:
        if count > 4:
            return "NEON Pad pads the four fastest dimensions only"
        lacks_type = (x.dtype not in FLOATS and count > 2) if mirrored else x.dtype.endswith("64")
    return f"Pad has no kernel for this in {x.dtype}" if lacks_type else None


def _is_exotic(dtype: str) -> bool:
    return dtype.endswith("64") or dtype == "bfloat16"

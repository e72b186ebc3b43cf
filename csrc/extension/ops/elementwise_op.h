// The kernel of the fills and the fused updates, which make one request for each written tensor.
#pragma once

#include "extension/dispatch/arguments.h"

namespace gpurand::ops {

// An instance of Arguments::make_request.
using RequestParser = FillRequest (Arguments::*)(const at::Tensor& t, size_t tensor_index) const;

// Returns the written tensor, which is new for a functional variant, or the list of them.
// `run_request` checks and runs a request that is not part of a list.
c10::IValue run_elementwise_op(const Arguments& arguments, RequestParser parser,
                               void (*run_request)(FillRequest&));

}  // namespace gpurand::ops

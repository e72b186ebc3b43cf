// Declares a random op: its overloads' schemas, their descriptors and their dispatcher kernels.
#pragma once

#include <torch/library.h>

#include "extension/dispatch/arguments.h"

namespace gpurand::ops {

// One parameter of a schema. Each parameter with a tensor form doubles the number of overloads.
struct SchemaParameter {
  std::string declaration;          // "float low=0."
  std::string tensor_form_name;     // the parameter's name, if it may also be a tensor
  std::string foreach_declaration;  // replaces `declaration` where the first argument is a list
  bool is_keyword_only = false;
};

// The keywords that follow an op's own parameters.
enum class SharedKeywords : uint8_t {
  kSource,          // generator and key
  kSourceAndShard,  // also global_shape and global_offset
  kAll,             // also engine
};

// Checks the arguments and computes the result: a tensor, or a list of them. A tensor without data
// is only checked. Throws std::invalid_argument for bad input.
using OpFunction = c10::IValue (*)(const Arguments&);

struct OpDefinition {
  // An op that is not a kFunction is defined in place as NAME_, and out of place as NAME.
  std::string name;
  OpKind kind;
  OpFunction run;
  std::vector<SchemaParameter> parameters;
  SharedKeywords shared_keywords = SharedKeywords::kSourceAndShard;
  std::string tensor_name = "t";  // of the first parameter
  std::string overload;  // the name of the overload in which no parameter takes its tensor form
  std::vector<std::string> rng_condition;
  std::vector<OpenBound> open_bounds;
  OpInfo::Kernel autograd_kernel = nullptr;  // only for a differentiable kFunction
};

void define_op(torch::Library& library, const OpDefinition& definition);

}  // namespace gpurand::ops

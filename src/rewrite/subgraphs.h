#pragma once

#include <functional>

#include "ir/graph.h"

// Making Loops and Ifs, and changing what they take and return.

namespace trtmend {

class Emitter;

/// A Loop without carried values or outputs, whose body always goes on. Either operand may be null.
Node& make_loop(Emitter& e, Value* trips, Value* condition);
/// An If with two empty branches.
Node& make_if(Emitter& e, Value* condition);

/// A value that a Loop carries. It stays as it is until set_next().
struct Carried {
    Value* inside = nullptr;
    Value* result = nullptr;
};

size_t carried_count(const Node& loop);
Carried add_carried(Node& loop, Value* initial, DataType type);
void set_next(const Carried& carried, Value* next);
/// Returns the Loop's new output. ONNX Runtime needs the rank of `each` if there is no iteration.
Value* add_scan_output(Node& loop, Value* each, DataType type, size_t rank);
/// Lets a Scan of opset 9 or later carry a float that nothing reads.
void add_idle_state(Node& scan);
Value* add_if_output(Node& if_node, Value* if_true, Value* if_false, DataType type);
/// Makes a subgraph return another value, whose shape may differ.
void set_graph_output(Graph& graph, size_t index, Value* value, DataType type);

/// Updates `first` once for each power of two up to `largest`, from the lowest or the highest. `update` gets the value
/// and the power, an int64 scalar. As a Loop, since TensorRT 8 takes minutes to compile such a chain written out.
/// Unless it `stays_rolled`, TensorRT may still do that itself. The Loop carries no lone number, which TensorRT may
/// update twice in one turn.
Value* for_powers_of_two(Emitter& e, int64_t largest, bool is_rising, Value* first, DataType type,
                         const std::function<Value*(Emitter&, Value*, Value*)>& update, bool stays_rolled = true);

/// Removes what no output depends on: nodes, outputs of Loops and Ifs, and carried values that only feed themselves.
void remove_dead_code(Model& model);

}  // namespace trtmend

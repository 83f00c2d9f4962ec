#pragma once

#include "analysis/analysis.h"
#include "rewrite/edit.h"

namespace trtmend {

/// Computes a SequenceAt, a SequenceLength or a ConcatFromSequence from the tensors that went into its sequence. Once a
/// sequence has no reader left, the nodes that make it are unused.
Refusal read_without_sequence(Node& reader, const Analysis& facts);

}  // namespace trtmend

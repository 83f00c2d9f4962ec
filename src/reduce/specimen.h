#pragma once

#include <memory>
#include <optional>

#include "analysis/analysis.h"

namespace trtmend {

/// A model under reduction. It bears the user's names until it is written.
struct Specimen {
    std::unique_ptr<Model> model;
    /// For every input that needs one.
    Profile profile;

    /// Only what computes: no doc string, metadata or declaration of an inner value is copied. Weights are shared.
    static Specimen of(const Model& model, const Profile& profile);
    Specimen copy() const { return of(*model, profile); }

    /// Believes what the file declares behind unknown operators.
    Analysis analyse() const;
    /// Brings the inputs, the outputs and the profile in line with the nodes. Returns false if no output is left.
    bool settle();
    /// Why it is no longer a valid model, if that is so.
    std::optional<std::string> flaw() const;
};

/// An initializer of the top level, which every graph can read.
Value* add_initializer(Model& model, const std::string& name, const Tensor& tensor);

}  // namespace trtmend

#include "search/wrong_tensor.h"

#include <algorithm>
#include <set>

#include "io/model_file.h"
#include "ir/walk.h"
#include "rewrite/expose.h"
#include "verify/judgement.h"
#include "verify/reference.h"

namespace trtmend {
namespace {

constexpr size_t tensors_at_a_time = 4;
constexpr Seconds time_limit{3600};

/// The suspects are the tensors that the earliest wrong one is computed from, and that no right one is computed from.
class WrongTensorSearch : public SearchPolicy {
public:
    WrongTensorSearch(const Model& model, const Sample& sample, const Tensors& outputs, Tolerance tolerance,
                      const Prober& probe)
        : sample_(sample), tolerance_(std::move(tolerance)), probe_(probe), model_(model.clone()) {
        for (Value* value : own_values(model_->graph)) {
            // Sizes are computed on the host, and as outputs they would change more than they show.
            if (can_expose(*value, facts_) && facts_[value].origin == Origin::Data && !value->is_output())
                suspects_.push_back(value);
        }
        judge(model_->graph.outputs, outputs, with_outputs({}));
    }

    bool has_next() const override { return cure_.empty() ? !suspects_.empty() : !smaller_cures_.empty(); }

    bool try_next() override {
        const Values tried = cure_.empty() ? spread_suspects() : smaller_cures_.back();
        const ModelFile exposed = with_outputs(tried);
        const Probe probe = probe_(exposed.path());
        std::erase_if(suspects_, [&](const Value* one) { return std::ranges::count(tried, one) > 0; });
        if (probe.is_cured) {
            cure_ = tried;
            smaller_cures_.clear();
            const auto middle = tried.begin() + std::ssize(tried) / 2;
            if (tried.size() > 1) smaller_cures_ = {Values(middle, tried.end()), Values(tried.begin(), middle)};
        } else if (!cure_.empty()) {
            smaller_cures_.pop_back();
        } else if (probe.result.ok()) {
            judge(tried, probe.result.outputs, exposed);
        } else {
            unbuilt_.insert(unbuilt_.end(), tried.begin(), tried.end());
        }
        return true;
    }

    Divergence result(size_t builds) const {
        Divergence found = found_;
        for (const Value* value : cure_) found.cure.push_back(value->name);
        found.untried = suspects_.size() + unbuilt_.size();
        found.builds = builds;
        return found;
    }

private:
    Values spread_suspects() const {
        if (suspects_.size() <= tensors_at_a_time) return suspects_;
        Values spread;
        for (size_t i = 1; i <= tensors_at_a_time; ++i)
            spread.push_back(suspects_[i * suspects_.size() / (tensors_at_a_time + 1)]);
        return spread;
    }

    ModelFile with_outputs(const Values& values) {
        Values& outputs = model_->graph.outputs;
        const size_t own = outputs.size();
        for (Value* value : values) expose(*value, facts_);
        ModelFile file = ModelFile::temporary(*model_);
        outputs.resize(own);
        return file;
    }

    void judge(const Values& values, const Tensors& actual, const ModelFile& model) {
        Reference reference(model);
        const RunResult expected = reference.run(sample_, time_limit, true);
        const RunResult got = trimmed({actual}, read_contract(*model_).padding);
        std::vector<OutputTraits> outputs = reference.outputs;
        std::erase_if(outputs, [&](const OutputTraits& output) {
            return !expected.outputs.contains(output.name) || !got.outputs.contains(output.name);
        });
        const Judgement judgement(
            outputs, expected.outputs, got.outputs, tolerance_,
            [&](const NoiseSettings& noise) { return reference.run_with_noise(sample_, noise, time_limit, true); },
            Judgement::Goal::EveryOutput);
        for (const Value* value : values) {
            if (std::ranges::count(outputs, value->name, &OutputTraits::name) == 0) continue;
            const Tensor& wanted = expected.outputs.at(value->name);
            const std::string& difference = judgement[value->name].mismatch;
            if (!difference.empty()) blame(*value, wanted, difference);
            // A right output may only hide a wrong tensor, as a count does of its boxes.
            if (difference.empty() && !value->is_output()) keep_suspects(ancestors_of(*value), false);
            if (!difference.empty()) return;
        }
    }

    void blame(const Value& value, const Tensor& wanted, const std::string& difference) {
        found_.tensor = value.name;
        found_.node = value.producer != nullptr ? display_name(*value.producer) : "";
        found_.op = value.producer != nullptr ? value.producer->op : "";
        found_.type = wanted.type;
        found_.dims = wanted.dims;
        found_.difference = difference;
        keep_suspects(ancestors_of(value), true);
    }

    void keep_suspects(const std::set<const Value*>& group, bool inside) {
        for (Values* values : {&suspects_, &unbuilt_})
            std::erase_if(*values, [&](const Value* one) { return group.contains(one) != inside; });
    }

    const Sample& sample_;
    Tolerance tolerance_;
    const Prober& probe_;
    std::unique_ptr<Model> model_;
    Analysis facts_{*model_};
    /// In the order of the graph.
    Values suspects_;
    Values unbuilt_;
    /// The tensors that make the engine right when they are outputs, and the halves of those that are yet to be tried.
    Values cure_;
    std::vector<Values> smaller_cures_;
    Divergence found_;
};

}  // namespace

Divergence find_wrong_tensor(const Model& model, const Sample& sample, const Tensors& outputs,
                             const Tolerance& tolerance, const SearchBudget& budget, const Prober& probe) {
    WrongTensorSearch policy(model, sample, outputs, tolerance, probe);
    return policy.result(search(policy, budget).trials);
}

}  // namespace trtmend

#include "engine/divergence.h"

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

/// The value itself too.
std::set<const Value*> ancestors_of(const Value& value) {
    std::set<const Value*> seen{&value};
    std::vector<const Value*> open{&value};
    while (!open.empty()) {
        const Node* maker = open.back()->producer;
        open.pop_back();
        for (const Value* source : maker != nullptr ? values_read_by(*maker) : Values{}) {
            if (seen.insert(source).second) open.push_back(source);
        }
    }
    return seen;
}

/// Narrows the suspects: what the earliest wrong tensor is computed from, and no right one is.
class Hunt {
public:
    Hunt(fs::path model, const Sample& sample, const Tolerance& tolerance, size_t most_builds, const Prober& probe)
        : path_(std::move(model)), sample_(sample), tolerance_(tolerance), most_builds_(most_builds), probe_(probe) {
        for (Value* value : own_values(model_->graph)) {
            // Sizes are computed on the host, and as outputs they would change more than they show.
            if (can_expose(*value, facts_) && facts_[value].origin == Origin::Data && !value->is_output())
                suspects_.push_back(value);
        }
    }

    Divergence run(const Tensors& outputs) {
        judge(model_->graph.outputs, outputs, with_outputs({}));
        Values cure;
        while (!suspects_.empty() && found_.builds < most_builds_ && cure.empty()) {
            const Values tried = spread_suspects();
            const fs::path exposed = with_outputs(tried);
            const Probe probe = build(exposed);
            std::erase_if(suspects_, [&](const Value* one) { return std::ranges::count(tried, one) > 0; });
            if (probe.is_cured) {
                cure = fewest_that_cure(tried);
            } else if (probe.result.ok()) {
                judge(tried, probe.result.outputs, exposed);
            } else {
                unbuilt_.insert(unbuilt_.end(), tried.begin(), tried.end());
            }
        }
        for (const Value* value : cure) found_.cure.push_back(value->name);
        found_.untried = suspects_.size() + unbuilt_.size();
        return found_;
    }

private:
    Probe build(const fs::path& model) {
        ++found_.builds;
        return probe_(model);
    }

    Values spread_suspects() const {
        if (suspects_.size() <= tensors_at_a_time) return suspects_;
        Values spread;
        for (size_t i = 1; i <= tensors_at_a_time; ++i)
            spread.push_back(suspects_[i * suspects_.size() / (tensors_at_a_time + 1)]);
        return spread;
    }

    Values fewest_that_cure(Values cure) {
        while (cure.size() > 1 && found_.builds < most_builds_) {
            const auto middle = cure.begin() + std::ssize(cure) / 2;
            const Values first(cure.begin(), middle);
            const Values second(middle, cure.end());
            if (build(with_outputs(first)).is_cured) {
                cure = first;
            } else if (found_.builds < most_builds_ && build(with_outputs(second)).is_cured) {
                cure = second;
            } else {
                break;
            }
        }
        return cure;
    }

    fs::path with_outputs(const Values& values) {
        Values& outputs = model_->graph.outputs;
        const size_t own = outputs.size();
        for (Value* value : values) expose(*value, facts_);
        save_model(*model_, scratch_ / "exposed.onnx");
        outputs.resize(own);
        return scratch_ / "exposed.onnx";
    }

    void judge(const Values& values, const Tensors& actual, const fs::path& model) {
        Reference reference(model);
        const RunResult expected = reference.run(sample_, time_limit, true);
        const RunResult got = trimmed({actual}, read_padding(*model_));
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

    fs::path path_;
    const Sample& sample_;
    Tolerance tolerance_;
    size_t most_builds_;
    const Prober& probe_;
    std::unique_ptr<Model> model_ = load_model(path_);
    Analysis facts_{*model_};
    ScratchFolder scratch_;
    /// In the order of the graph.
    Values suspects_;
    Values unbuilt_;
    Divergence found_;
};

}  // namespace

Divergence find_divergence(const fs::path& model, const Sample& sample, const Tensors& outputs,
                           const Tolerance& tolerance, size_t most_builds, const Prober& probe) {
    return Hunt(model, sample, tolerance, most_builds, probe).run(outputs);
}

}  // namespace trtmend

// The driver, with rules that misbehave.

#include "rules/mend.h"

#include "rewrite/emitter.h"
#include "support.h"

namespace trtmend {
namespace {

using testing::HasSubstr;

void detect_sines(const Inspection& in, Faults& faults) {
    for (Node* node : in.nodes) {
        if (node->is("Sin")) faults.push_back({node});
    }
}

Mending mend_three_sines(Strategy strategy) {
    const auto model = model_from_text("g (float[4] x) => (float[4] y) { a = Sin(x)  b = Sin(a)  y = Sin(b) }");
    static std::vector<Rule> rules;  // The findings point into it.
    rules = {{.code = "TM999", .name = "sine", .detect = detect_sines, .strategies = {strategy}}};
    return mend(*model, Target(Release::rtx()), {}, rules);
}

TEST(Mend, LeavesAFaultOpenThatItsRepairDoesNotCure) {
    const Mending mending = mend_three_sines([](Workshop&, const Fault&) { return repaired("does nothing"); });
    ASSERT_EQ(mending.findings.size(), 3);
    for (const Finding& finding : mending.findings) {
        EXPECT_TRUE(finding.is_open_error());
        EXPECT_THAT(finding.outcome, HasSubstr("comes back"));
    }
}

TEST(Mend, EndsWhenEachRepairMakesANewFault) {
    const Strategy copy = [](Workshop&, const Fault& fault) {
        replace_node(*fault.node, {Emitter(*fault.node).op("Sin", fault.node->inputs())});
        return repaired("copies the node");
    };
    EXPECT_THAT(error_of([&] { mend_three_sines(copy); }), HasSubstr("have not ended after 2012 rounds"));
}

TEST(Mend, TriesARewriteOfTheWholeModelOnceForAllFaults) {
    static size_t tries = 0;
    tries = 0;
    const Mending mending = mend_three_sines([](Workshop& shop, const Fault&) {
        return shop.rewrite_model([](Workshop&) {
            ++tries;
            return declined("something resists");
        });
    });
    EXPECT_EQ(tries, 1);
    ASSERT_EQ(mending.findings.size(), 3);
    for (const Finding& finding : mending.findings) EXPECT_EQ(finding.outcome, "something resists");
}

}  // namespace
}  // namespace trtmend

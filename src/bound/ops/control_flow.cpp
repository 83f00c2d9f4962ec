// Loop and If stay, and pass padded tensors on. By now each has one size wherever it enters or leaves a subgraph, and
// so one bound: boxing.h sees to that.

#include "bound/step.h"
#include "rewrite/subgraphs.h"

namespace trtmend {
namespace {

void return_padded(Step& s, Graph& graph, size_t index, const Shape& sizes) {
    Value* old = graph.outputs[index];
    if (!s.is_padded(old)) return;
    if (s.shape(old) != sizes) s.refuse("the size of '" + old->name + "' differs between its branches or iterations");
    s.on_commit(
        [&graph, index, result = s.padded(old), type = s.type(old)] { set_graph_output(graph, index, result, type); });
}

void conditional(Step& s) {
    for (size_t i = 0; i < s.subject.outputs().size(); ++i) {
        for (Graph* branch : s.subject.subgraphs()) {
            if (s.is_padded(s.out(i)) && !s.is_padded(branch->outputs[i])) s.refuse("its branches differ in shape");
            if (s.is_padded(branch->outputs[i])) return_padded(s, *branch, i, s.shape(s.out(i)));
        }
        s.keep(s.out(i));
    }
}

void loop(Step& s) {
    Graph& body = s.subject.subgraph("body");
    const size_t carried = carried_count(s.subject);
    for (size_t i = 0; i + 1 < body.outputs.size(); ++i) {
        if (!s.is_padded(s.out(i)) && !s.is_padded(body.outputs[i + 1]) && !s.is_padded(s.in(i + 2))) continue;
        Shape sizes = s.shape(s.out(i));
        if (i < carried) {
            if (s.shape(s.in(i + 2)) != sizes || s.shape(body.outputs[i + 1]) != sizes)
                s.refuse("a value that it carries changes shape");
            s.on_commit([&loop = s.subject, i, first = s.padded(s.in(i + 2))] { loop.set_input(i + 2, first); });
            s.keep(body.inputs[i + 2]);
        } else {
            if (s.is_padded(sizes[0])) s.refuse("its number of iterations has no bound");
            sizes.erase(sizes.begin());
        }
        return_padded(s, body, i + 1, sizes);
        s.keep(s.out(i));
    }
}

}  // namespace

void add_control_flow_padding(PaddingRules& rules) {
    rules.add({"If"}, conditional);
    rules.add({"Loop"}, loop);
}

}  // namespace trtmend

// Einsum and other linear algebra, by MatMul and sums.

#include <algorithm>
#include <bit>

#include "base/text.h"
#include "decompose/recipe.h"

namespace trtmend {
namespace {

constexpr int64_t largest_determinant = 6;
/// The axes of an ellipsis are labelled by the characters up to this one, which no equation holds.
constexpr char last_unnamed_label = '9';

/// A tensor with one label for each axis.
struct Labelled {
    Formula value;
    std::string labels;
    Shape shape;

    Expr length(char label) const { return shape.at(labels.find(label)); }
    Shape lengths(const std::string& some) const {
        Shape result;
        for (const char label : some) result.push_back(length(label));
        return result;
    }
    Formula in_order(const std::string& order) const {
        Ints axes;
        for (const char label : order) axes.push_back(static_cast<int64_t>(labels.find(label)));
        return order == labels ? value : value.transpose(axes);
    }
    void drop(size_t axis) {
        labels.erase(axis, 1);
        shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis));
    }
};

bool holds(const std::string& labels, char label) { return labels.find(label) != std::string::npos; }

std::string spelled_out(const std::string& term, size_t unnamed) {
    std::string labels;
    for (size_t i = unnamed; i-- > 0;) labels += static_cast<char>(last_unnamed_label - i);
    return replace_all(term, "...", labels);
}

/// Takes the diagonals of repeated labels, and sums over those that nothing else needs.
Labelled simplified(Recipe& r, Labelled x, const std::string& needed) {
    for (size_t axis = x.labels.size(); axis-- > 0;) {
        const size_t first = x.labels.find(x.labels[axis]);
        if (first < axis) {
            const Formula numbers = r.count_to(x.shape[axis]);
            x.value =
                where(is_equal(numbers.along(first, x.shape.size()), numbers.along(axis, x.shape.size())), x.value, 0);
        }
        if (first == axis && holds(needed, x.labels[axis])) continue;
        x.value = x.value.sum(axis);
        x.drop(axis);
    }
    return x;
}

Labelled contracted(const Labelled& a, const Labelled& b, const std::string& needed) {
    std::string batch;
    std::string rows;
    std::string inner;
    std::string columns;
    for (const char label : a.labels) {
        std::string& shared = holds(needed, label) ? batch : inner;
        (holds(b.labels, label) ? shared : rows) += label;
    }
    std::ranges::copy_if(b.labels, std::back_inserter(columns), [&](char label) { return !holds(a.labels, label); });
    const auto as_matrices = [&](const Labelled& x, const std::string& first, const std::string& second) {
        Shape shape = x.lengths(batch);
        shape.insert(shape.end(), {volume(x.lengths(first)), volume(x.lengths(second))});
        const Formula ordered = x.in_order(batch + first + second);
        return first.size() == 1 && second.size() == 1 ? ordered : ordered.reshape(shape);
    };
    const auto may_stretch = [&](char label) {
        return a.length(label) != b.length(label) && (a.length(label) == 1 || b.length(label) == 1);
    };
    if (std::ranges::any_of(inner, may_stretch)) Recipe::refuse("it broadcasts an axis that it sums over");
    Labelled result{{}, batch + rows + columns};
    for (const char label : batch) {
        const Expr own = a.length(label);
        result.shape.push_back(own == b.length(label) ? own : select(equal(own, 1), b.length(label), own));
    }
    for (const char label : rows + columns) result.shape.push_back((holds(rows, label) ? a : b).length(label));
    result.value = matmul(as_matrices(a, rows, inner), as_matrices(b, inner, columns));
    if (rows.size() != 1 || columns.size() != 1) result.value = result.value.reshape(result.shape);
    return result;
}

Values einsum(Recipe& r) {
    const std::string equation = replace_all(r.subject.text("equation", ""), " ", "");
    const size_t arrow = equation.find("->");
    const std::vector<std::string> terms = split(equation.substr(0, arrow), ',');
    if (terms.size() != r.subject.inputs().size()) Recipe::refuse("its equation does not fit its inputs");
    std::vector<Labelled> operands;
    std::string every;
    size_t most_unnamed = 0;
    for (size_t i = 0; i < terms.size(); ++i) {
        const size_t unnamed = r.shape(i).size() - std::min(replace_all(terms[i], "...", "").size(), r.shape(i).size());
        operands.push_back({r.in(i), spelled_out(terms[i], unnamed), r.shape(i)});
        if (operands[i].labels.size() != r.shape(i).size()) Recipe::refuse("its equation does not fit its inputs");
        most_unnamed = std::max(most_unnamed, unnamed);
        every += operands[i].labels;
    }
    std::string output = spelled_out(arrow != std::string::npos ? equation.substr(arrow + 2) : "...", most_unnamed);
    if (arrow == std::string::npos) {
        std::ranges::sort(every);
        std::ranges::copy_if(every, std::back_inserter(output), [&](char label) {
            return label > last_unnamed_label && std::ranges::count(every, label) == 1;
        });
    }
    Labelled result;
    for (size_t i = 0; i < operands.size(); ++i) {
        std::string later = output;
        for (size_t other = i + 1; other < operands.size(); ++other) later += operands[other].labels;
        const Labelled next = simplified(r, operands[i], later + result.labels);
        result = i == 0 ? next : contracted(result, next, later);
    }
    if (!std::ranges::is_permutation(output, result.labels)) Recipe::refuse("its equation names a new axis");
    return {result.in_order(output)};
}

/// Expands along the rows. The minor of the last rows is known by its set of columns.
Values determinant(Recipe& r) {
    const size_t rank = r.shape(0).size();
    const int64_t size = rank >= 2 ? r.shape(0).back().constant().value_or(0) : 0;
    if (size < 1 || size > largest_determinant) Recipe::refuse("its matrices are not known to have at most 6 rows");
    std::vector<Formula> minors(size_t{1} << static_cast<size_t>(size));
    for (size_t columns = 1; columns < minors.size(); ++columns) {
        const Formula row = r.in(0).at(size - std::popcount(columns), rank - 2);
        for (size_t bit = 1; bit <= columns; bit *= 2) {
            if ((columns & bit) == 0) continue;
            const Formula entry = row.at(std::countr_zero(bit), rank - 2);
            const Formula term = columns == bit ? entry : entry * minors[columns ^ bit];
            Formula& sum = minors[columns];
            sum = sum.is_set() ? sum.op(std::popcount(columns & (bit - 1)) % 2 == 0 ? "Add" : "Sub", {term}) : term;
        }
    }
    return {minors.back()};
}

Values vector_times_matrices(Recipe& r) {
    return {matmul(r.in(0).reshape({1, r.shape(0, 1)[0]}), r.in(1)).squeeze({std::ssize(r.shape(1)) - 2})};
}

}  // namespace

void add_matrix_recipes(Decompositions& all) {
    all.add({"Det"}, determinant);
    all.add({"Einsum"}, einsum);
    all.add({"MatMul"}, vector_times_matrices);
}

}  // namespace trtmend

#include "verify/matchers/pairing.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

namespace trtmend {
namespace {

/// The middle of each range splits it. Equal points share a site, or each search would visit them all.
class Tree {
public:
    explicit Tree(const std::vector<Point>& points) {
        std::map<Point, std::vector<size_t>> equal;
        for (size_t i = points.size(); i-- > 0;) equal[points[i]].push_back(i);
        for (auto& [point, indices] : equal) sites_.push_back({point, std::move(indices)});
        split(sites_);
    }

    /// Takes out the nearest point within the radius.
    size_t take_near(const Point& point, double radius) {
        Nearest nearest{radius};
        search(sites_, point, nearest);
        if (nearest.site == nullptr) return unpaired;
        for (std::span<Site> range = sites_;;) {
            Site& middle = range[range.size() / 2];
            --middle.free;
            if (&middle == nearest.site) break;
            range = nearest.site < &middle ? left_of(range) : right_of(range);
        }
        const size_t index = nearest.site->indices.back();
        nearest.site->indices.pop_back();
        return index;
    }

private:
    struct Site {
        Point point;
        /// The first one last.
        std::vector<size_t> indices;
        size_t axis = 0;
        /// In its whole range.
        size_t free = 0;
    };
    struct Nearest {
        double distance = 0;
        Site* site = nullptr;
    };

    static std::span<Site> left_of(std::span<Site> range) { return range.first(range.size() / 2); }
    static std::span<Site> right_of(std::span<Site> range) { return range.subspan((range.size() / 2) + 1); }

    static size_t split(std::span<Site> range) {
        if (range.empty()) return 0;
        std::pair<double, size_t> widest;
        for (size_t axis = 0; axis < range[0].point.size(); ++axis) {
            const auto [low, high] =
                std::ranges::minmax_element(range, {}, [&](const Site& site) { return site.point[axis]; });
            widest = std::max(widest, {high->point[axis] - low->point[axis], axis});
        }
        const auto middle = range.begin() + std::ssize(range) / 2;
        std::ranges::nth_element(range, middle, {}, [&](const Site& site) { return site.point[widest.second]; });
        middle->axis = widest.second;
        return middle->free = middle->indices.size() + split(left_of(range)) + split(right_of(range));
    }

    static void search(std::span<Site> range, const Point& point, Nearest& nearest) {
        if (range.empty() || range[range.size() / 2].free == 0) return;
        Site& middle = range[range.size() / 2];
        const double distance = distance_between(point, middle.point);
        if (!middle.indices.empty() && distance <= nearest.distance) nearest = {distance, &middle};
        const double offset = point[middle.axis] - middle.point[middle.axis];
        search(offset < 0 ? left_of(range) : right_of(range), point, nearest);
        if (std::abs(offset) <= nearest.distance) search(offset < 0 ? right_of(range) : left_of(range), point, nearest);
    }

    std::vector<Site> sites_;
};

}  // namespace

double distance_between(const Point& a, const Point& b) {
    double distance = 0;
    for (size_t i = 0; i < a.size(); ++i) distance = std::max(distance, std::abs(a[i] - b[i]));
    return distance;
}

std::vector<size_t> pair_up(const std::vector<Point>& a, const std::vector<Point>& b, double radius) {
    Tree tree(b);
    std::vector<size_t> partners(a.size(), unpaired);
    // A point whose partner is gone must not take the partner of its neighbour.
    for (const double part : {0.0, 1e-4, 1e-3, 1e-2, 0.03, 0.1, 0.3, 1.0}) {
        for (size_t i = 0; i < a.size(); ++i) {
            if (partners[i] == unpaired) partners[i] = tree.take_near(a[i], part * radius);
        }
    }
    return partners;
}

}  // namespace trtmend

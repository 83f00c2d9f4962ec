#include "report/race.h"

#include <algorithm>
#include <cmath>

#include "report/drawing.h"
#include "verify/budget.h"

namespace trtmend {
namespace {

double error_of(const Entrant& entrant) { return entrant.error ? entrant.error->value : 0; }

std::string text_of(std::optional<Seconds> time) { return time ? fmt::format("{:.3f} ms", 1000 * time->count()) : ""; }

}  // namespace

void add_entrants(Page& page, const std::vector<Entrant>& entrants) {
    page.gap();
    page.line(
        "The engines that were tried, with their latency, that as a CUDA graph, and the error closest to its limit:");
    for (const Entrant& one : entrants) {
        const std::string error = one.error ? fmt::format("{} {:.3g}% of {:g}%", name_of(one.error->measure),
                                                          100 * one.error->value, 100 * one.error->limit)
                                            : "";
        const std::string row = fmt::format("{:<28} {:>10} {:>10}  {:<24} {}", one.name, text_of(one.latency),
                                            text_of(one.replay_latency), error, one.is_chosen ? "chosen" : one.failure);
        page.line("  {}", trim(row));
    }
}

std::string plot_of(const std::vector<Entrant>& entrants) {
    constexpr int left = 70;
    constexpr int top = 20;
    constexpr int width = 380;
    constexpr int height = 220;
    std::vector<Entrant> timed = entrants;
    std::erase_if(timed, [](const Entrant& one) { return !one.latency || !std::isfinite(error_of(one)); });
    double slowest = 1e-9;
    double worst = 1e-3;
    for (const Entrant& one : timed) {
        slowest = std::max(slowest, one.latency.value().count());
        worst = std::max(worst, error_of(one));
    }
    std::string marks = fmt::format(
        R"(<path d="M{0} {1}v{2}h{3}" fill="none" stroke="currentColor"/>)"
        R"(<text x="{4}" y="{1}" text-anchor="end">{5:.3g} ms</text><text x="{4}" y="{6}" text-anchor="end">0</text>)"
        R"(<text x="{7}" y="{8}" text-anchor="end">an error of {9:.3g}%</text>)",
        left, top, height, width, left - 6, 1000 * slowest, top + height, left + width, top + height + 18, 100 * worst);
    for (const Entrant& one : timed) {
        marks += fmt::format(
            R"svg(<g transform="translate({:.1f} {:.1f})"><circle r="5" stroke="currentColor" fill="{}"/>)svg"
            R"(<text x="9" y="4">{}{}</text></g>)",
            left + (width * error_of(one) / worst), top + (height * (1 - (one.latency.value().count() / slowest))),
            one.failure.empty() ? "currentColor" : "none", escaped(one.name), one.is_chosen ? " (chosen)" : "");
    }
    return fmt::format(R"(<svg viewBox="0 0 700 270" width="700" font-size="13" fill="currentColor" role="img" )"
                       R"(aria-label="Latency against error">{}</svg>)",
                       marks);
}

}  // namespace trtmend

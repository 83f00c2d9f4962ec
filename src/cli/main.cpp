#include <cerrno>
#include <new>
#include <system_error>

#include "cli/arguments.h"
#include "cli/status_line.h"
#include "report/report.h"

namespace trtmend {
namespace {

/// The status line is gone before the result is printed.
template <typename Result>
Result with_status(Invocation& invocation, Result (*command)(const Request&)) {
    StatusLine status(invocation.is_verbose);
    invocation.request.progress = status.progress();
    return command(invocation.request);
}

template <typename Result>
ExitCode print(const Invocation& invocation, const Result& result) {
    fmt::print("{}", invocation.format == Format::Json ? to_json(result) : to_text(result));
    return result.exit_code();
}

Report run_on_model(Invocation& invocation) {
    if (invocation.command == "check") return with_status(invocation, check);
    if (invocation.command == "fix")
        return with_status<Report>(invocation, [](const Request& one) { return fix(one); });
    return with_status(invocation, invocation.command == "verify" ? verify : build);
}

void write_page(const Report& report, const fs::path& path) {
    if (is_same_file(path, report.other_model))
        throw bad_input("--report would overwrite {}. Give it another name.", path.string());
    const ScratchFolder stage(path);
    write_file(stage / path.filename(), to_html(report));
    stage.publish(path.filename());
    if (!report.findings.empty() && !find_program("dot"))
        std::fputs("trtmend: the page has no drawings, since Graphviz's dot is not on PATH.\n", stderr);
}

ExitCode run(Invocation& invocation) {
    if (invocation.command.empty() || invocation.command == "rules") {
        fmt::print("{}", invocation.command.empty() ? invocation.text : rule_reference());
        return ExitCode::Done;
    }
    if (invocation.command == "operators") {
        fmt::print("{}", operator_reference());
        return ExitCode::Done;
    }
    if (invocation.command == "doctor") {
        const Discovery found = discover(invocation.request.builder, Search::Any);
        fmt::print("{}", to_text(found));
        return found.builders.empty() ? ExitCode::Missing : ExitCode::Done;
    }
    if (const Rule* rule = invocation.rule) {
        fmt::print("{}", invocation.format == Format::Json ? to_json(*rule) : rule_page(*rule));
        return ExitCode::Done;
    }
    if (invocation.command == "explain") return print(invocation, with_status(invocation, explain));
    if (invocation.command == "reduce") return print(invocation, with_status(invocation, reduce));
    const Report report = run_on_model(invocation);
    if (!invocation.request.page.empty()) write_page(report, invocation.request.page);
    if (invocation.format == Format::Sarif) {
        fmt::print("{}", to_sarif(report));
    } else {
        fmt::print("{}", invocation.format == Format::Json ? to_json(report) : to_text(report));
    }
    return report.exit_code;
}

ExitCode fail(const Error& error, const Invocation& invocation) {
    if (invocation.format != Format::Text)
        std::fputs((invocation.format == Format::Json ? to_json(error) : to_sarif(error)).c_str(), stdout);
    std::fputs(("trtmend: " + printable(error.what()) + "\n").c_str(), stderr);
    return error.code();
}

ExitCode run_and_report(const std::vector<std::string>& arguments) {
    Invocation invocation;
    try {
        clean_up_on_interrupt();
        parse_arguments(arguments, invocation);
        const ExitCode code = run(invocation);
        if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category());
        return code;
    } catch (const Error& error) {
        return fail(error, invocation);
    } catch (const fs::filesystem_error& error) {
        return fail(bad_input("cannot use {}: {}. Check the path and its permissions.", error.path1().string(),
                              error.code().message()),
                    invocation);
    } catch (const std::system_error& error) {
        return fail(
            bad_input("cannot write the report: {}. Free some space, or send it elsewhere.", error.code().message()),
            invocation);
    } catch (const std::bad_alloc&) {
        return fail(missing("out of memory. Try smaller shapes, or a machine with more."), invocation);
    } catch (const std::exception& error) {
        return fail({ExitCode::Failed,
                     fmt::format("internal error: {}. Your files are unchanged; please report this.", error.what())},
                    invocation);
    }
}

}  // namespace
}  // namespace trtmend

// NOLINTNEXTLINE(bugprone-exception-escape): only a failure to print an error can get this far.
int main(int argc, char** argv) { return static_cast<int>(trtmend::run_and_report({argv + 1, argv + argc})); }

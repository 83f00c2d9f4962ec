#include <new>

#include "cli/arguments.h"
#include "cli/status_line.h"
#include "report/report.h"

namespace trtmend {
namespace {

Report run_on_model(Invocation& invocation) {
    StatusLine status(invocation.is_verbose);
    Request& request = invocation.request;
    request.progress = status.progress();
    if (invocation.command == "check") return check(request);
    if (invocation.command == "fix") return fix(request);
    return invocation.command == "verify" ? verify(request) : build(request);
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
    const Report report = run_on_model(invocation);
    fmt::print("{}", invocation.wants_json ? to_json(report) : to_text(report));
    return report.exit_code;
}

ExitCode fail(const Error& error, const Invocation& invocation) {
    if (invocation.wants_json) std::fputs(to_json(error).c_str(), stdout);
    std::fputs(("trtmend: " + printable(error.what()) + "\n").c_str(), stderr);
    return error.code();
}

ExitCode run_and_report(const std::vector<std::string>& arguments) {
    Invocation invocation;
    try {
        clean_up_on_interrupt();
        parse_arguments(arguments, invocation);
        return run(invocation);
    } catch (const Error& error) {
        return fail(error, invocation);
    } catch (const fs::filesystem_error& error) {
        return fail(bad_input("cannot use {}: {}. Check the path and its permissions.", error.path1().string(),
                              error.code().message()),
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

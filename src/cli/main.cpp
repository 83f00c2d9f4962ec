#include <cerrno>
#include <new>
#include <system_error>

#include "cli/arguments.h"
#include "cli/colour.h"
#include "cli/status_line.h"
#include "report/report.h"

namespace trtmend {
namespace {

/// The status line is gone before the result is printed.
template <typename Command>
auto with_status(Invocation& invocation, Command command) {
    StatusLine status(invocation.is_verbose);
    invocation.request.progress = status.progress();
    return command(invocation.request);
}

template <typename Result>
std::string rendered(const Result& result, Format format) {
    if constexpr (requires { to_sarif(result); }) {
        if (format == Format::Sarif) return to_sarif(result);
    }
    return format == Format::Json ? to_json(result) : coloured_for(stdout, to_text(result));
}

template <typename Result>
ExitCode print(const Invocation& invocation, const Result& result) {
    fmt::print("{}", rendered(result, invocation.format));
    return std::invoke(&Result::exit_code, result);
}

Report run_on_model(Invocation& invocation) {
    if (invocation.command == "check") return with_status(invocation, check);
    if (invocation.command == "fix") return with_status(invocation, [](const Request& one) { return fix(one); });
    return with_status(invocation, invocation.command == "verify" ? verify : build);
}

/// What a command that reads nothing prints.
std::optional<std::string> reference_text(const Invocation& invocation) {
    if (invocation.command.empty()) return invocation.text;
    if (invocation.command == "rules") return rule_reference();
    if (invocation.command == "operators") return operator_reference();
    if (invocation.command == "schema") return std::string(json_schema());
    if (invocation.rule == nullptr) return std::nullopt;
    return invocation.format == Format::Json ? to_json(*invocation.rule) : rule_page(*invocation.rule);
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
    if (const auto text = reference_text(invocation)) {
        fmt::print("{}", *text);
        return ExitCode::Done;
    }
    if (invocation.command == "doctor") return print(invocation, doctor(invocation.request.builder));
    if (invocation.models.size() > 1) {
        const auto check_all = [&](const Request& one) { return check_each(invocation.models, one); };
        return print(invocation, with_status(invocation, check_all));
    }
    if (invocation.command == "explain") return print(invocation, with_status(invocation, explain));
    if (invocation.command == "reduce") return print(invocation, with_status(invocation, reduce));
    const Report report = run_on_model(invocation);
    if (!invocation.request.page.empty()) write_page(report, invocation.request.page);
    return print(invocation, report);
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
int main(int argc, char** argv) {
    return static_cast<int>(trtmend::run_and_report(trtmend::program_arguments(argc, argv)));
}

#include "cli/completion.h"

#include <fmt/format.h>

#include <map>

#include "base/text.h"

namespace trtmend {
namespace {

/// bash cuts --flag=value into three words. Where nothing is offered, it falls back on file names.
constexpr std::string_view bash_frame = R"(_trtmend() {{
    local word=${{COMP_WORDS[COMP_CWORD]}} flag=${{COMP_WORDS[COMP_CWORD - 1]}} offers=
    [[ $word == = ]] && word=
    [[ $flag == = ]] && flag=${{COMP_WORDS[COMP_CWORD - 2]}}
    if ((COMP_CWORD == 1)) && [[ $word != -* ]]; then
        offers='{commands}'
    elif [[ $word == -* ]]; then
        case ${{COMP_WORDS[1]}} in
{flags}        esac
    else
        case $flag in
{values}            completion) offers='bash zsh fish' ;;
        esac
    fi
    COMPREPLY=($(compgen -W "$offers" -- "$word"))
}}
complete -o default -F _trtmend trtmend
)";

std::string for_bash(const std::vector<CommandInfo>& commands) {
    std::vector<std::string> names;
    std::string flags;
    std::map<std::string, std::string> offers;
    for (const CommandInfo& command : commands) {
        names.push_back(command.name);
        std::vector<std::string> own;
        for (const FlagInfo& flag : command.flags) {
            own.insert(own.end(), flag.names.begin(), flag.names.end());
            if (!flag.values.empty()) offers.try_emplace(join(flag.names, "|"), join(flag.values, " "));
        }
        flags += fmt::format("            {}{}) offers='{}' ;;\n", command.name, command.name == "build" ? "|--*" : "",
                             join(own, " "));
    }
    std::string values;
    for (const auto& [flag, words] : offers) values += fmt::format("            {}) offers='{}' ;;\n", flag, words);
    return fmt::format(bash_frame, fmt::arg("commands", join(names, " ")), fmt::arg("flags", flags),
                       fmt::arg("values", values));
}

std::string for_zsh(const std::vector<CommandInfo>& commands) {
    std::string names;
    std::string cases;
    for (const CommandInfo& command : commands) {
        names += fmt::format("        {}\n", shell_word(command.name + ":" + command.description));
        cases += fmt::format("        {}) _arguments \\\n", command.name);
        for (const FlagInfo& flag : command.flags) {
            const std::string action = flag.values.empty() ? "_files" : "(" + join(flag.values, " ") + ")";
            for (const std::string& name : flag.names) {
                const std::string spec =
                    fmt::format("*{}{}[{}]{}", name, flag.takes_value && name.starts_with("--") ? "=" : "",
                                flag.description, flag.takes_value ? ":value:" + action : "");
                cases += fmt::format("            {} \\\n", shell_word(spec));
            }
        }
        cases += "            '*:file:_files' ;;\n";
    }
    return fmt::format(R"(#compdef trtmend
_trtmend() {{
    local -a commands=(
{}    )
    if ((CURRENT == 2)); then
        _describe command commands
        return
    fi
    shift words
    ((CURRENT--))
    case $words[1] in
{}    esac
}}
if [[ $funcstack[1] == _trtmend ]]; then _trtmend "$@"; else compdef _trtmend trtmend; fi
)",
                       names, cases);
}

std::string for_fish(const std::vector<CommandInfo>& commands) {
    std::string script;
    for (const CommandInfo& command : commands) {
        script += fmt::format("complete -c trtmend -n __fish_use_subcommand -f -a {} -d {}\n", command.name,
                              shell_word(command.description));
        for (const FlagInfo& flag : command.flags) {
            script += fmt::format("complete -c trtmend -n '__fish_seen_subcommand_from {}'", command.name);
            for (const std::string& name : flag.names)
                script += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
            if (flag.takes_value) script += flag.values.empty() ? " -r" : " -x -a '" + join(flag.values, " ") + "'";
            script += fmt::format(" -d {}\n", shell_word(flag.description));
        }
    }
    return script;
}

}  // namespace

std::string completion_script(const std::string& shell, const std::vector<CommandInfo>& commands) {
    if (shell == "bash") return for_bash(commands);
    return shell == "zsh" ? for_zsh(commands) : for_fish(commands);
}

}  // namespace trtmend

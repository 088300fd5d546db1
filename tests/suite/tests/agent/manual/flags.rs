//! Makes `docs/flags.md` from the binary's help.

use std::process::Command;

use plimsoll_suite::*;

const TOP: &str = "# Flags

<!-- Made from the binary's help by: UPDATE_GOLDEN=1 tests/run agent -- manual -->

Every [command](commands.md) also takes `--help`, and `plimsoll --version` prints the version.
";

/// The flags that all of a family share stand once, under its title.
const FAMILIES: [(&str, &[&str]); 2] = [
    ("This machine", &["run", "check", "report"]),
    ("The cluster", &["gather", "nodes", "status", "cleanup"]),
];

/// Each command, argument or flag of a help text, with its words on one line however they were wrapped.
fn entries(command: &[&str]) -> Vec<(String, String)> {
    let help = stdout(Command::new(built("plimsoll")).env_clear().args(command).arg("-h"));
    let is_list = |block: &&str| {
        let title = block.lines().next().unwrap_or_default();
        title.ends_with(':') && !["Example", "Exit codes"].iter().any(|prose| title.starts_with(prose))
    };
    let mut entries: Vec<(String, String)> = Vec::new();
    for line in help.split("\n\n").filter(is_list).flat_map(|block| block.lines().skip(1)) {
        // A flag with no short form is indented by six.
        let words = if line.starts_with("       ") {
            line
        } else {
            let (name, words) = line.trim().split_once("  ").unwrap_or((line.trim(), ""));
            entries.push((name.to_owned(), String::new()));
            words
        };
        let text = &mut entries.last_mut().unwrap().1;
        *text = text.split_whitespace().chain(words.split_whitespace()).collect::<Vec<_>>().join(" ");
    }
    entries.retain(|(name, _)| !["help", "-h, --help", "-V, --version"].contains(&name.as_str()));
    entries
}

/// Takes out a note such as `[default: 10m]`.
fn take_note(text: &mut String, name: &str) -> Option<String> {
    let (before, rest) = text.split_once(&format!("[{name}: "))?;
    let (note, after) = rest.split_once(']')?;
    let note = note.to_owned();
    *text = format!("{}{after}", before.trim_end()).trim().to_owned();
    Some(note)
}

fn row((name, mut text): (String, String)) -> String {
    let default = take_note(&mut text, "default").unwrap_or_default();
    let choices =
        take_note(&mut text, "possible values").map(|all| format!("One of `{}`", all.replace(", ", "`, `")));
    let variable =
        take_note(&mut text, "env").map(|name| format!("Also from `{}`", name.trim_end_matches('=')));
    let sentences: Vec<String> =
        [text].into_iter().filter(|text| !text.is_empty()).chain(choices).chain(variable).collect();
    let cells = [format!("`{}`", name.replace(['<', '>'], "")), default, sentences.join(". ")];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', r"\|")).join(" | "))
}

fn rows(command: &str) -> Vec<String> {
    entries(&[command]).into_iter().map(row).collect()
}

fn section(title: &str, lead: &str, rows: &[String]) -> String {
    format!("\n## {title}\n\n{lead}\n\n| Flag | Default | Meaning |\n|---|---|---|\n{}", rows.concat())
}

#[test]
fn the_page_of_flags_is_what_the_help_says() {
    let families = FAMILIES.map(|(title, members)| {
        let of_each: Vec<_> = members.iter().map(|member| rows(member)).collect();
        let shared = of_each[0].iter().filter(|row| of_each.iter().all(|rows| rows.contains(row)));
        (title, members, shared.cloned().collect::<Vec<_>>())
    });
    let mut page = TOP.to_owned();
    for (command, job) in entries(&[]) {
        let (mut lead, mut own) = (format!("{job}."), rows(&command));
        if let Some((title, _, shared)) = families.iter().find(|(_, members, _)| members.contains(&&*command))
        {
            let title = title.to_lowercase();
            lead += &format!("\nIt also takes the flags for [{title}](#{}).", title.replace(' ', "-"));
            own.retain(|row| !shared.contains(row));
        }
        page += &section(&command, &lead, &own);
    }
    for (title, members, shared) in families {
        page += &section(title, &format!("For `{}`.", members.join("`, `")), &shared);
    }
    assert_golden("../../../docs/flags.md", &page);
}

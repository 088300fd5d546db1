//! The table in `docs/settings.md`.

use std::{collections::BTreeMap, fs};

use schemars::generate::SchemaSettings;

use super::{NOTICE, assert_current, in_repository, table};
use crate::{
    checks, cli,
    config::{Group, Schema, flag_of},
};

const PAGE: &str = "docs/settings.md";

/// The flags of `plimsoll run`, each with its help.
fn flags() -> BTreeMap<String, String> {
    let command = cli::command();
    let arguments = command.find_subcommand("run").unwrap().get_arguments();
    arguments.filter_map(|it| Some((format!("--{}", it.get_long()?), it.get_help()?.to_string()))).collect()
}

/// The field's comment, and the values that its format takes.
fn describe(group: &Group, key: &str) -> (String, String) {
    let mut generator =
        SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true).into_generator();
    let schema = group.defaults.schema(&mut generator).to_value();
    let path = key.strip_prefix(&group.prefix).unwrap().split('.');
    let field = path.fold(&schema, |parent, name| &parent["properties"][name]);
    let meaning =
        field["description"].as_str().unwrap_or_else(|| panic!("the field of {key} needs a comment"));
    let accepted = field["title"].as_str().unwrap_or_else(|| panic!("the field of {key} needs a format"));
    (meaning.to_owned(), accepted.to_owned())
}

#[test]
fn the_table_of_settings_is_current() {
    let (schema, mut flags, mut rows) = (checks::schema(), flags(), BTreeMap::new());
    let code = |text: Option<&String>| text.map(|text| format!("`{text}`")).unwrap_or_default();
    for group in schema.groups() {
        for (key, default) in &group.default_texts {
            let ((meaning, accepted), flag) = (describe(group, key), flags.remove_entry(&flag_of(key)));
            // The defaults in the help are written by hand.
            if let Some(((flag, help), default)) = flag.as_ref().zip(default.as_ref()) {
                assert!(help.contains(&format!("[default: {default}]")), "{flag}: {help}");
            }
            let (flag, reloads) =
                (code(flag.as_ref().map(|(flag, _)| flag)), if Schema::reloads(key) { "yes" } else { "" });
            let row = [code(Some(key)), flag, code(default.as_ref()), accepted, reloads.to_owned(), meaning];
            assert!(rows.insert(key, row).is_none(), "two groups have the key {key}");
        }
    }
    assert_eq!(flags.keys().collect::<Vec<_>>(), ["--config"], "these flags have no setting");

    let (page, marker) = (fs::read_to_string(in_repository(PAGE)).unwrap(), format!("<!-- {NOTICE} -->\n\n"));
    let (before, rest) = page.split_once(&marker).unwrap();
    let table = table(["Key", "Flag", "Default", "Values", "Reloads", "Meaning"], rows.into_values());
    assert_current(PAGE, &format!("{before}{marker}{table}\n{}", rest.split_once("\n\n").unwrap().1));
}

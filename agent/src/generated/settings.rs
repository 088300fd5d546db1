//! The table in `docs/settings.md`, and the settings' part of the chart's schema.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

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

/// The schema of a setting's field.
fn field(group: &Group, key: &str) -> Value {
    let mut generator =
        SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true).into_generator();
    let schema = group.defaults.schema(&mut generator).to_value();
    let path = key.strip_prefix(&group.prefix).unwrap().split('.');
    path.fold(&schema, |parent, name| &parent["properties"][name]).clone()
}

/// The field's comment, and the values that its format takes.
fn describe(group: &Group, key: &str) -> (String, String) {
    let field = field(group, key);
    let meaning =
        field["description"].as_str().unwrap_or_else(|| panic!("the field of {key} needs a comment"));
    let accepted = field["title"].as_str().unwrap_or_else(|| panic!("the field of {key} needs a format"));
    (meaning.to_owned(), accepted.to_owned())
}

#[test]
fn the_table_of_settings_is_current() {
    let (schema, mut flags, mut rows) = (checks::schema(), flags(), BTreeMap::new());
    let mut keys = BTreeSet::new();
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
            assert!(keys.insert(key), "two groups have the key {key}");
            // All checks share a row.
            let (key, default) = match key.strip_prefix("checks.").and_then(|rest| rest.split_once('.')) {
                Some((_, "effect")) => {
                    ("checks.<check>.effect".to_owned(), "[Its own](checks.md)".to_owned())
                }
                Some((_, name)) => (format!("checks.<check>.{name}"), code(default.as_ref())),
                None => (key.clone(), code(default.as_ref())),
            };
            let row = [code(Some(&key)), flag, default, accepted, reloads.to_owned(), meaning];
            assert!(
                rows.insert(key, row.clone()).is_none_or(|other| other == row),
                "{row:?} is not for all checks"
            );
        }
    }
    assert_eq!(flags.keys().collect::<Vec<_>>(), ["--config"], "these flags have no setting");

    let (page, marker) = (fs::read_to_string(in_repository(PAGE)).unwrap(), format!("<!-- {NOTICE} -->\n\n"));
    let (before, rest) = page.split_once(&marker).unwrap();
    let table = table(["Key", "Flag", "Default", "Values", "Reloads", "Meaning"], rows.into_values());
    assert_current(PAGE, &format!("{before}{marker}{table}\n{}", rest.split_once("\n\n").unwrap().1));
}

/// A definition for each setting and each section. The file may join any names with dots, so a section has every path
/// below it.
#[test]
fn the_charts_schema_of_the_settings_is_current() {
    const SCHEMA: &str = "deploy/helm/plimsoll/values.schema.json";
    const ROOT: &str = "settings";
    let (schema, mut definitions) = (checks::schema(), BTreeMap::<String, Value>::new());
    for (group, key) in
        schema.groups().iter().flat_map(|it| it.default_texts.keys().map(move |key| (it, key)))
    {
        let path = format!("{ROOT}.{key}");
        let dots: Vec<usize> = path.match_indices('.').map(|(at, _)| at).collect();
        for (index, &dot) in dots.iter().enumerate() {
            let empty = json!({"type": ["object", "null"], "additionalProperties": false});
            let section = definitions.entry(path.split_at(dot).0.to_owned()).or_insert(empty);
            for &end in dots[index + 1..].iter().chain([&path.len()]) {
                let inner = path.split_at(end).0;
                section["properties"][inner.split_at(dot + 1).1] =
                    json!({"$ref": format!("#/definitions/{inner}")});
            }
        }
        let constraints = field(group, key)["constraints"].take();
        if let Some((pattern, default)) =
            constraints["pattern"].as_str().zip(group.default_texts[key].as_ref())
        {
            assert!(
                regex::Regex::new(pattern).unwrap().is_match(default),
                "the schema refuses the default of {key}"
            );
        }
        definitions.insert(path, constraints);
    }
    // The chart refuses this itself, and says where it belongs.
    definitions.get_mut("settings.taints").unwrap()["properties"]["budget"] = json!({});

    let (file, marker) = (
        fs::read_to_string(in_repository(SCHEMA)).unwrap(),
        format!("    \"notice\": {{\"$comment\": \"The rest: {NOTICE}\"}}"),
    );
    let lines: String =
        definitions.iter().map(|(name, schema)| format!(",\n    \"{name}\": {schema}")).collect();
    assert_current(SCHEMA, &format!("{}{marker}{lines}\n  }}\n}}\n", file.split_once(&marker).unwrap().0));
}

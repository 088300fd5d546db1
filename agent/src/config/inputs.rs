//! Makes settings from the file, the variables and the flags.

use std::{collections::BTreeMap, ffi::OsString, fmt, path::PathBuf};

use super::{
    Schema, Settings, file, hint,
    schema::{VARIABLE_PREFIX, Values, flag_of, variables_of},
};
use crate::model::text::printable;

/// Everything that settings are made from, kept so that they can be loaded again.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inputs {
    pub(crate) file: Option<PathBuf>,
    pub(crate) environment: BTreeMap<String, OsString>,
    /// By the key of the setting.
    pub(crate) flags: Vec<(&'static str, String)>,
    pub(crate) is_root: bool,
}

/// Every mistake found in one load, each as "where: what; how to fix it".
#[derive(Debug, thiserror::Error)]
pub(crate) struct Mistakes(Vec<String>);

impl Mistakes {
    /// For a setting that turns out to be wrong only when it is used.
    pub(crate) fn one(mistake: String) -> Self {
        Self(vec![mistake])
    }
}

impl fmt::Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.len() {
            1 => write!(f, "1 mistake in the settings:")?,
            count => write!(f, "{count} mistakes in the settings:")?,
        }
        self.0.iter().try_for_each(|mistake| write!(f, "\n  {mistake}"))
    }
}

const CONFIG_VARIABLE: &str = "PLIMSOLL_CONFIG";

impl Inputs {
    pub(crate) fn load(&self, schema: &Schema) -> Result<Settings, Mistakes> {
        let (values, mut mistakes) = self.values(schema);
        match schema.build(&values) {
            Ok(settings) if mistakes.is_empty() => return Ok(settings),
            built => mistakes.extend(built.err().unwrap_or_default()),
        }
        Err(Mistakes(mistakes))
    }

    /// Loads what can change while the agent runs, and keeps the rest as in `current`. Also returns the keys
    /// whose new values need a restart.
    pub(crate) fn reload(
        &self,
        schema: &Schema,
        current: &Settings,
    ) -> Result<(Settings, Vec<String>), Mistakes> {
        let (mut next, mut held_back) = (self.load(schema)?.effective(), Vec::new());
        for (key, value) in current.effective() {
            if !Schema::reloads(&key) && next.insert(key.clone(), value.clone()) != Some(value) {
                held_back.push(key);
            }
        }
        let values = next.into_iter().filter_map(|(key, text)| Some((key, text?.into()))).collect();
        Ok((schema.build(&values).map_err(Mistakes)?, held_back))
    }

    /// The values that are valid each by itself, and the mistakes in the others.
    fn values(&self, schema: &Schema) -> (Values, Vec<String>) {
        let (mut values, mut mistakes) = (Values::new(), Vec::new());
        if let Some(directory) = self.default_state_dir() {
            values.insert("stateDir".to_owned(), directory.to_string_lossy().into());
        }
        if let Some(path) = self.file.clone().or_else(|| self.variable(CONFIG_VARIABLE).map(PathBuf::from)) {
            mistakes.extend(file::apply(&path, schema, &mut values));
        }
        for key in schema.keys() {
            let variables = variables_of(key)
                .filter_map(|name| Some((self.variable(&name)?.to_string_lossy().into_owned(), name)));
            let flags = self.flags.iter().filter(|(of, _)| *of == key);
            for (text, origin) in variables.chain(flags.map(|(_, text)| (text.clone(), flag_of(key)))) {
                if let Err(why) = schema.set(&mut values, key, &text) {
                    mistakes.push(format!("{origin}: {why}"));
                }
            }
        }
        (values, mistakes)
    }

    /// Unknown `PLIMSOLL_*` variables only warn, because the platform sets variables too.
    pub(crate) fn warnings(&self, schema: &Schema) -> Vec<String> {
        let mut known: Vec<String> = schema.keys().flat_map(variables_of).collect();
        known.push(CONFIG_VARIABLE.to_owned());
        let is_service_link = |name: &str| name.contains("_PORT") || name.ends_with("_SERVICE_HOST");
        self.environment
            .keys()
            .filter(|name| {
                name.starts_with(VARIABLE_PREFIX) && !known.contains(name) && !is_service_link(name)
            })
            .map(|name| {
                let guess = hint::closest(name, known.iter().map(String::as_str));
                let guess = guess.map(|guess| format!("; did you mean {guess}?")).unwrap_or_default();
                format!("{} is not a setting and is ignored{guess}", printable(name))
            })
            .collect()
    }

    /// An empty variable counts as unset, as templates and shells often leave one.
    fn variable(&self, name: &str) -> Option<&OsString> {
        self.environment.get(name).filter(|value| !value.is_empty())
    }

    fn default_state_dir(&self) -> Option<PathBuf> {
        if self.is_root {
            return Some("/var/lib/plimsoll".into());
        }
        let absolute = |name| self.variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let base = absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")))?;
        Some(base.join("plimsoll"))
    }
}

//! The settings file.

use super::{outputs::assert_plain, tree::Tree};
use crate::{checks, config::Inputs};

pub(super) fn file(input: &[u8]) -> bool {
    let tree = Tree::new();
    let load = |file: &[u8]| {
        tree.write("settings.yaml", file);
        Inputs { file: Some(tree.path().join("settings.yaml")), ..Inputs::default() }.load(&checks::schema())
    };
    match load(input) {
        Ok(settings) => {
            let shown = settings.effective();
            let again = load(serde_saphyr::to_string(&shown).unwrap().as_bytes());
            assert_eq!(again.unwrap().effective(), shown);
            shown != checks::simulator::settings(&[]).effective()
        }
        Err(mistakes) => {
            let told = mistakes.to_string();
            assert_plain(&told);
            assert!(told.lines().all(|line| line.chars().count() < 1000), "{told}");
            false
        }
    }
}

//! The published JSON Schemas.

use schemars::{
    JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, transform::RecursiveTransform,
};
use serde_json::{Map, Value, json};

use super::assert_current;
use crate::{
    checks::simulator::Simulator,
    model::{Manifest, Status},
};

fn generator() -> SchemaGenerator {
    // The comments are for readers of the source. The manual explains the fields.
    let uncommented = RecursiveTransform(|schema: &mut Schema| drop(schema.remove("description")));
    // As for reading, so that a report stored before a field was added still fits.
    SchemaSettings::draft2020_12().for_deserialize().with_transform(uncommented).into_generator()
}

fn publish<T: JsonSchema>(name: &str, generator: SchemaGenerator, more_fields: Map<String, Value>) {
    let mut schema = generator.into_root_schema_for::<T>();
    schema.get_mut("properties").unwrap().as_object_mut().unwrap().extend(more_fields);
    let path = format!("docs/schemas/{name}.schema.json");
    assert_current(&path, &(serde_json::to_string_pretty(&schema).unwrap() + "\n"));
}

#[test]
fn the_schemas_are_those_of_the_types() {
    publish::<Manifest>("manifest", generator(), Map::new());

    // The checks' sections and sources are not in the type of the status, but a new status has them all.
    let (agent, mut generator) = (Simulator::start(&[]), generator());
    let Status { sections, sources, .. } = agent.status();
    let mut fields: Map<_, _> = sections
        .iter()
        .map(|(name, section)| (name.clone(), section.schema(&mut generator).into()))
        .collect();
    let of_source = |(name, _): (&str, _)| {
        (name.to_owned(), sources.section(name).unwrap().schema(&mut generator).into())
    };
    let sources: Map<_, _> = sources.health().map(of_source).collect();
    fields.insert("sources".to_owned(), json!({"type": "object", "properties": sources}));
    publish::<Status>("status", generator, fields);
}

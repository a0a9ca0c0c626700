use proptest::prelude::*;
use serde_json::{Map, Value, json};

use super::*;

const LONG: &str = "202701041234567890123";

#[test]
fn a_deep_value_is_judged_under_a_recursive_schema() {
    let node = |op| json!({"type": "object", "properties": {"left": {"$ref": "#"}, "op": {"const": op}}, "required": ["left"]});
    let branches = json!([node("add"), node("sub"), node("mul"), {"type": "number"}]);
    let tree = |leaf| (0..100).fold(leaf, |left, _| json!({"left": left, "op": "mul"}));
    for keyword in ["anyOf", "oneOf"] {
        let validator = Validator::new(&json!({keyword: branches})).unwrap();
        assert_eq!(validator.faults(&tree(json!(1))), None);
        assert!(
            validator
                .faults(&tree(json!("1")))
                .unwrap()
                .contains(keyword)
        );
    }
    let left = json!({"properties": {"left": {"$ref": "#"}}});
    let twice = Validator::new(&json!({"type": "object", "allOf": [left, left]})).unwrap();
    assert!(twice.faults(&tree(json!(1))).is_some());
}

#[test]
fn a_fault_behind_a_reference_has_its_place() {
    let schema = json!({"$defs": {"n": {"type": "integer"}}, "properties": {"a": {"allOf": [{"$ref": "#/$defs/n"}]}}});
    let faults = Validator::new(&schema).unwrap().faults(&json!({"a": "x"}));
    assert_eq!(faults.unwrap(), r#"/a: "x" is not of type "integer""#);
}

#[test]
fn slips_are_mended_through_references_and_optional_fields() {
    let schema = json!({
        "$defs": {"owner": {"type": "object", "properties": {"id": {"type": "string"}}}, "loop": {"$ref": "#/$defs/loop"}},
        "properties": {
            "owner": {"$ref": "#/$defs/owner"},
            "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
            "until": {"type": ["string", "null"]},
            "note": {"type": "string"},
            "version": {"type": "string"},
            "odd": {"$ref": "#/$defs/loop"},
        },
    });
    let mut value = json!({"owner": r#"{"id": 7}"#, "limit": "5", "until": null, "note": null, "version": 3.10, "odd": "1"});
    coerce(&mut value, &schema);
    assert_eq!(
        value,
        json!({"owner": {"id": "7"}, "limit": 5, "until": null, "version": 3.1, "odd": "1"})
    );
}

#[test]
fn a_long_integer_is_a_number_only_where_one_is_asked_for() {
    let schema = parse("n int, s").unwrap();
    let mut value = json!({"n": LONG, "s": LONG});
    coerce(&mut value, &schema);
    assert_eq!(
        to_json(&value, &schema),
        format!(r#"{{"n":{LONG},"s":"{LONG}"}}"#)
    );
    let validator = Validator::new(&schema).unwrap();
    assert_eq!(validator.faults_in_arguments(&value), None);
    assert!(validator.faults(&value).is_some());
}

/// A type of the short form, and a value of that type.
fn typed_value() -> impl Strategy<Value = (&'static str, Value)> {
    prop_oneof![
        "\\PC{0,6}|[0-9]{1,3}|true|null|\\[\\]".prop_map(|text| ("str", json!(text))),
        any::<i64>().prop_map(|whole| ("int", json!(whole))),
        (-9_000..9_000).prop_map(|quarters| ("float", json!(f64::from(quarters) / 4.0))),
        any::<bool>().prop_map(|flag| ("bool", json!(flag))),
        proptest::collection::vec("[0-9a-z]{0,3}", 0..3).prop_map(|items| ("list", json!(items))),
    ]
}

proptest! {
    #![proptest_config(crate::util::testing::config())]

    #[test]
    fn what_fits_a_short_schema_passes_unchanged_and_so_does_its_quoted_form(
        fields in proptest::collection::btree_map("[a-z_名字]{1,5}", (typed_value(), any::<bool>()), 1..5),
    ) {
        let mut declarations = Vec::new();
        let mut right = Map::new();
        let mut quoted = Map::new();
        for (name, ((kind, value), optional)) in &fields {
            declarations.push(format!("{name}{} {kind}: a、b", if *optional { "?" } else { "" }));
            right.insert(name.clone(), value.clone());
            quoted.insert(name.clone(), crate::util::json::plain(value).into());
        }
        let schema = parse(&declarations.join("，")).unwrap();
        let validator = Validator::new(&schema).unwrap();
        let right = Value::Object(right);
        prop_assert_eq!(validator.faults(&right), None);
        prop_assert_eq!(to_json(&right, &schema), right.to_string());
        for mut sent in [right.clone(), Value::Object(quoted)] {
            coerce(&mut sent, &schema);
            prop_assert_eq!(&sent, &right);
        }
        let all_optional = fields.values().all(|(_, optional)| *optional);
        prop_assert_eq!(validator.faults(&json!({})).is_none(), all_optional);
    }

    #[test]
    fn any_short_form_is_refused_or_gives_a_valid_schema(text in "([a-c]|int|list|[ ,:?|、\n]){0,12}") {
        if let Ok(schema) = parse(&text) {
            prop_assert!(Validator::new(&schema).is_ok(), "{}", schema);
        }
    }
}

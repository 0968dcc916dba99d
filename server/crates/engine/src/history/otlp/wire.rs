//! One description of an OTLP message, written out as protobuf or as OTLP's JSON.

use serde_json::{Map, Value};

/// Each field has its protobuf number and its JSON name.
pub struct Message(pub Vec<(u8, &'static str, Field)>);

pub enum Field {
    Text(String),
    /// A trace or span id, which OTLP's JSON spells in hexadecimal.
    Id(Vec<u8>),
    Choice(u8),
    Integer(i64),
    Real(f64),
    Nanoseconds(u64),
    One(Message),
    Many(Vec<Message>),
}

const VARINT: u8 = 0;
const EIGHT_BYTES: u8 = 1;
const COUNTED: u8 = 2;

impl Message {
    pub fn protobuf(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for (number, _, field) in &self.0 {
            let mut put = |kind: u8, payload: &[u8]| {
                out.extend(varint(u64::from(*number) << 3 | u64::from(kind)));
                if kind == COUNTED {
                    out.extend(varint(payload.len() as u64));
                }
                out.extend(payload);
            };
            match field {
                Field::Text(text) => put(COUNTED, text.as_bytes()),
                Field::Id(id) => put(COUNTED, id),
                Field::Choice(choice) => put(VARINT, &varint(u64::from(*choice))),
                Field::Integer(value) => put(VARINT, &varint(value.cast_unsigned())),
                Field::Real(value) => put(EIGHT_BYTES, &value.to_le_bytes()),
                Field::Nanoseconds(time) => put(EIGHT_BYTES, &time.to_le_bytes()),
                Field::One(message) => put(COUNTED, &message.protobuf()),
                Field::Many(messages) => messages.iter().for_each(|message| put(COUNTED, &message.protobuf())),
            }
        }
        out
    }

    pub fn json(&self) -> Value {
        let value = |field: &Field| match field {
            Field::Text(text) => Value::from(text.as_str()),
            Field::Id(id) => id.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into(),
            Field::Choice(choice) => (*choice).into(),
            // JSON numbers cannot hold 64 bits.
            Field::Integer(value) => value.to_string().into(),
            Field::Nanoseconds(time) => time.to_string().into(),
            Field::Real(value) => (*value).into(),
            Field::One(message) => message.json(),
            Field::Many(messages) => messages.iter().map(Self::json).collect(),
        };
        self.0.iter().map(|(_, name, field)| ((*name).to_owned(), value(field))).collect::<Map<_, _>>().into()
    }
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

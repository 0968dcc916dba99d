//! Recovers tool calls that a model wrote as text, as small models do when a server's parser misses their format.
//! Only the tools on offer are recovered, so other JSON in a reply stays text.

use std::ops::Range;

use regex::regex;
use serde_json::{Map, Value};

use crate::calls::Ids;
use crate::model::{Call, ToolSpec};

struct Written<'a> {
    span: Range<usize>,
    tool: &'a ToolSpec,
    arguments: Value,
}

/// The text that remains and the calls, if there are any.
pub fn recover(text: &str, tools: &[ToolSpec], ids: &mut Ids) -> Option<(String, Vec<Call>)> {
    let wrapping =
        regex!(r"</?tool_calls?>|\[(?:END_)?TOOL_(?:REQUEST|CALLS)\]|<\|python_tag\|>|```(?:json)?\s*```|\[[\s,]*\]");
    let (mut rest, mut calls, mut position) = (String::new(), Vec::new(), 0);
    while let Some(start) = regex!(r#"<function=|\{\s*["']"#).find_at(text, position) {
        let found = tagged(text, start.start(), tools).or_else(|| json(text, start.start(), tools));
        let Some(Written { span, tool, arguments }) = found else {
            rest.push_str(&text[position..start.end()]);
            position = start.end();
            continue;
        };
        rest.push_str(&text[position..span.start]);
        position = span.end;
        calls.push(ids.call(&Value::Null, &tool.name.as_str().into(), &arguments));
    }
    rest.push_str(&text[position..]);
    (!calls.is_empty()).then(|| (wrapping.replace_all(&rest, "").trim().to_owned(), calls))
}

fn find<'a>(tools: &'a [ToolSpec], name: &str) -> Option<&'a ToolSpec> {
    tools.iter().find(|tool| tool.name.eq_ignore_ascii_case(name))
}

/// `{"name": …, "arguments": …}`, bare or in any wrapping.
fn json<'a>(text: &str, start: usize, tools: &'a [ToolSpec]) -> Option<Written<'a>> {
    let named = regex!(r#"^\{\s*["']name["']\s*:\s*["'](\w+)["']\s*,\s*["'](?:arguments|parameters)["']"#);
    let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>();
    let Ok(value) = values.next()? else {
        // The model meant a call, so it is told why that did not parse.
        let tool = find(tools, &named.captures(&text[start..])?[1])?;
        let ends = ["</tool_call>", "[END_TOOL_REQUEST]"].iter().filter_map(|end| text[start..].find(end));
        let end = ends.min().map_or(text.len(), |length| start + length);
        return Some(Written { span: start..end, tool, arguments: text[start..end].into() });
    };
    let call = value.get("function").filter(|inner| inner.is_object()).unwrap_or(&value);
    let tool = find(tools, call["name"].as_str().or(call["tool"].as_str())?)?;
    let arguments = ["arguments", "parameters", "input"].iter().find_map(|key| call.get(key))?.clone();
    Some(Written { span: start..start + values.byte_offset(), tool, arguments })
}

/// Qwen's `<function=NAME><parameter=KEY>VALUE</parameter></function>`, or Llama's with JSON between the tags.
fn tagged<'a>(text: &str, start: usize, tools: &'a [ToolSpec]) -> Option<Written<'a>> {
    let (name, after) = text[start..].strip_prefix("<function=")?.split_once('>')?;
    let tool = find(tools, name.trim().trim_matches('"'))?;
    let (body, rest) = after.split_once("</function>").or(after.split_once("</tool_call>")).unwrap_or((after, ""));
    let span = start..text.len() - rest.len();
    if !body.contains("<parameter=") {
        return Some(Written { span, tool, arguments: body.into() });
    }
    let mut arguments = Map::new();
    for (key, value) in body.split("<parameter=").skip(1).filter_map(|parameter| parameter.split_once('>')) {
        let value = value.rsplit_once("</parameter>").map_or(value, |(value, _)| value);
        // One line break on each side belongs to the format; any other white space may be indentation.
        let value = value.strip_prefix('\n').unwrap_or(value);
        let value = value.strip_suffix('\n').unwrap_or(value);
        let kind = &tool.schema["properties"][key]["type"];
        let is_text = kind == "string" || kind.as_array().is_some_and(|kinds| kinds.contains(&"string".into()));
        let parsed = serde_json::from_str(value).ok().filter(|_| !is_text);
        arguments.insert(key.to_owned(), parsed.unwrap_or_else(|| value.into()));
    }
    Some(Written { span, tool, arguments: arguments.into() })
}

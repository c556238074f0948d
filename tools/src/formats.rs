//! The file formats. No error repeats a file's text, which may be hostile or hold a password.

use quick_xml::events::Event;
use serde_json::value::RawValue;
use std::{borrow::Cow, collections::BTreeMap, fmt};
use yaml_rust2::{Event as YamlEvent, ScanError, Yaml, YamlLoader, parser::Parser};

/// For XML and YAML. The parsers of JSON and TOML have their own limits.
const MAX_DEPTH: usize = 32;
/// A YAML file's size once its aliases are filled in, where each value counts its bytes and `YAML_VALUE_BYTES`.
const MAX_YAML_BYTES: usize = 4 << 20;
const YAML_VALUE_BYTES: usize = 64;
const MAX_XML_PATH: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Problem {
    Syntax { format: &'static str, line: usize },
    TooLarge { limit: usize },
    TooDeep,
    Version(&'static str),
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Syntax { format, line } => write!(formatter, "it isn't valid {format} at line {line}"),
            Self::TooLarge { limit } => write!(formatter, "it has {} KiB or more", limit / 1024),
            Self::TooDeep => write!(formatter, "it is nested too deeply"),
            Self::Version(tool) => write!(formatter, "what it gives for {tool} isn't a version or a range of versions"),
        }
    }
}

/// UTF-8, or UTF-16 with a byte order mark, which is what `node -v > .nvmrc` writes in PowerShell.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

fn syntax(format: &'static str, text: &str, offset: usize) -> Problem {
    Problem::Syntax { format, line: 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count() }
}

/// The values of some keys of a JSON object. The others are only checked, which is several times quicker.
pub fn json<const N: usize>(text: &str, keys: [&str; N]) -> Result<[serde_json::Value; N], Problem> {
    let object: BTreeMap<String, &RawValue> =
        serde_json::from_str(text).map_err(|error| Problem::Syntax { format: "JSON", line: error.line() })?;
    let mut values = [const { serde_json::Value::Null }; N];
    for (key, value) in keys.into_iter().zip(&mut values) {
        if let Some(raw) = object.get(key) {
            *value = serde_json::from_str(raw.get()).map_err(|_| Problem::TooDeep)?;
        }
    }
    Ok(values)
}

pub fn toml(text: &str) -> Result<toml::Value, Problem> {
    let table = text.parse::<toml::Table>();
    table.map(toml::Value::Table).map_err(|error| syntax("TOML", text, error.span().map_or(0, |span| span.start)))
}

/// The first document.
pub fn yaml(text: &str) -> Result<Yaml, Problem> {
    Ok(yaml_documents(text)?.into_iter().next().unwrap_or(Yaml::Null))
}

/// The loader recurses, and copies what each alias names, so a small file could use up the stack or the memory. Its
/// depth and its full size are measured first.
pub fn yaml_documents(text: &str) -> Result<Vec<Yaml>, Problem> {
    let invalid = |error: ScanError| Problem::Syntax { format: "YAML", line: error.marker().line() };
    let mut parser = Parser::new_from_str(text);
    let (mut total, mut open, mut anchored) = (0, Vec::new(), BTreeMap::new());
    while total <= MAX_YAML_BYTES && open.len() <= MAX_DEPTH {
        let before = total;
        total += YAML_VALUE_BYTES;
        match parser.next_token().map_err(invalid)?.0 {
            YamlEvent::StreamEnd => return YamlLoader::load_from_str(text).map_err(invalid),
            // An anchor with no size yet is one that contains its own alias.
            YamlEvent::Alias(anchor) => total += anchored.get(&anchor).ok_or(Problem::TooDeep)?,
            YamlEvent::Scalar(value, _, anchor, _) => {
                total += value.len();
                anchored.insert(anchor, value.len());
            }
            YamlEvent::SequenceStart(anchor, _) | YamlEvent::MappingStart(anchor, _) => open.push((anchor, before)),
            YamlEvent::SequenceEnd | YamlEvent::MappingEnd => {
                anchored.extend(open.pop().map(|(anchor, start)| (anchor, total - start)));
            }
            _ => {}
        }
    }
    Err(Problem::TooDeep)
}

/// The value at a path such as `tool.uv.required-version`.
pub fn at<'a>(value: &'a toml::Value, path: &str) -> Option<&'a toml::Value> {
    path.split('.').try_fold(value, |value, key| value.get(key))
}

pub fn string_at<'a>(value: &'a toml::Value, path: &str) -> Option<&'a str> {
    at(value, path)?.as_str()
}

/// Each element's path, such as `/project/properties/java.version`, and its text, in the order in which they end.
pub fn xml(text: &str) -> Result<Vec<(String, String)>, Problem> {
    let mut reader = quick_xml::Reader::from_str(text);
    let (mut path, mut content, mut open, mut elements) = (String::new(), String::new(), Vec::new(), Vec::new());
    loop {
        match reader.read_event().map_err(|_| syntax("XML", text, reader.error_position() as usize))? {
            Event::Start(_) if open.len() == MAX_DEPTH || path.len() > MAX_XML_PATH => {
                return Err(Problem::TooDeep);
            }
            Event::Start(tag) => {
                open.push(path.len());
                path.push('/');
                path.push_str(&String::from_utf8_lossy(tag.local_name().as_ref()));
                content.clear();
            }
            Event::Text(part) => content.push_str(&String::from_utf8_lossy(&part)),
            Event::CData(part) => content.push_str(&String::from_utf8_lossy(&part)),
            Event::GeneralRef(name) => {
                content.extend(quick_xml::escape::resolve_predefined_entity(&String::from_utf8_lossy(&name)));
            }
            Event::End(_) => {
                elements.push((path.clone(), content.trim().to_owned()));
                path.truncate(open.pop().unwrap_or(0));
                content.clear();
            }
            Event::Eof if open.is_empty() => return Ok(elements),
            Event::Eof => return Err(syntax("XML", text, text.len())),
            _ => {}
        }
    }
}

/// The lines that aren't empty once their `#` comments and outer spaces are gone.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or(line).trim()).filter(|line| !line.is_empty())
}

/// The value of the first line such as `key = value` or `key: 'value'`.
pub fn setting<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.match_indices(key).find_map(|(start, _)| {
        let before = text[..start].trim_end_matches([' ', '\t']);
        let rest = text[start + key.len()..].trim_start_matches([' ', '\t']).strip_prefix(['=', ':'])?;
        (before.is_empty() || before.ends_with(['\n', '\r']))
            .then(|| rest.split(['\n', '\r', '#']).next().map(unquote))?
    })
}

pub fn unquote(text: &str) -> &str {
    text.trim().trim_matches(['"', '\''])
}

/// The quoted strings that open a list of arguments in Ruby or Python, as in `= [">= 3.1", "< 4"]`, joined by commas.
pub fn leading_strings(code: &str) -> Option<String> {
    let mut rest = code.trim_start_matches([' ', '\t', '=', '(', '[']);
    let mut strings = Vec::new();
    while let Some((string, after)) = rest.strip_prefix(['"', '\'']).and_then(|rest| rest.split_once(['"', '\''])) {
        strings.push(string);
        rest = after.trim_start_matches(".freeze").trim_start_matches([' ', ',']);
    }
    // A string with a placeholder is code, whose value can't be known.
    Some(strings.join(",")).filter(|joined| !joined.is_empty() && !joined.contains(['{', '%']))
}

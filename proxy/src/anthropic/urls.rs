//! Finds the URLs that a request to the model would have the API contact.

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use std::fmt;

pub const MAX_URLS: usize = 1000;
/// Stands for every name below a domain.
pub const ANY_LABEL: &str = "yolo-any-name";

/// Returns the URLs in a request's body. An empty string means that the API may contact any host.
pub fn find(json: &[u8]) -> serde_json::Result<Vec<String>> {
    let mut urls = Vec::new();
    let mut parser = serde_json::Deserializer::from_slice(json);
    Urls(&mut urls).deserialize(&mut parser).and_then(|_| parser.end()).map(|()| urls)
}

/// Collects the URLs in a JSON value. It yields the value's strings, if that is a string or a list of them. Of a key
/// that is given twice, both values count.
struct Urls<'a>(&'a mut Vec<String>);

impl<'de> DeserializeSeed<'de> for Urls<'_> {
    type Value = Vec<String>;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Vec<String>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Urls<'_> {
    type Value = Vec<String>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Vec<String>, A::Error> {
        let mut types = Vec::new();
        let mut urls = Vec::new();
        let mut domains = Vec::new();
        let mut has_no_domains = false;
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                // The model's own words and a tool's arguments mean nothing to the API.
                "text" | "data" | "thinking" | "input" | "input_schema" | "schema" => {
                    _ = map.next_value::<IgnoredAny>()?
                }
                _ => {
                    let strings = map.next_value_seed(Urls(self.0))?;
                    match key.as_str() {
                        "type" => types.extend(strings),
                        // Other models on Bedrock read a bucket that `uri` names.
                        "url" | "uri" => urls.extend(strings),
                        "allowed_domains" => {
                            has_no_domains |= strings.is_empty();
                            domains.extend(strings);
                        }
                        _ => {}
                    }
                }
            }
        }
        if [&types, &urls, &domains, self.0].iter().any(|list| list.len() > 4 * MAX_URLS) {
            return Err(de::Error::custom("too many URLs"));
        }
        // The URL in a result or a citation only says where that came from. The API would contact any other.
        let is_report =
            |kind: &String| kind.ends_with("_result") || kind.ends_with("_location") || kind.ends_with("_error");
        if types.is_empty() || !types.iter().all(is_report) {
            self.0.extend(urls);
            if types.iter().any(|kind| kind.starts_with("web_fetch")) {
                if has_no_domains || domains.is_empty() {
                    self.0.push(String::new());
                }
                self.0
                    .extend(domains.iter().flat_map(|d| [format!("https://{d}"), format!("https://{ANY_LABEL}.{d}")]));
            }
        }
        Ok(Vec::new())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<String>, A::Error> {
        let mut strings = Vec::new();
        while let Some(item) = items.next_element_seed(Urls(self.0))? {
            // No real request has a list this long. A list that is cut short ends with an empty string, which is
            // refused if it is used as a URL.
            strings.extend(item.into_iter().take(MAX_URLS + 1 - strings.len()));
            if let Some(last) = strings.get_mut(MAX_URLS) {
                last.clear();
            }
        }
        Ok(strings)
    }

    fn visit_str<E>(self, text: &str) -> Result<Vec<String>, E> {
        Ok(vec![text.to_owned()])
    }

    fn visit_bool<E>(self, _: bool) -> Result<Vec<String>, E> {
        Ok(Vec::new())
    }

    fn visit_i64<E>(self, _: i64) -> Result<Vec<String>, E> {
        Ok(Vec::new())
    }

    fn visit_u64<E>(self, _: u64) -> Result<Vec<String>, E> {
        Ok(Vec::new())
    }

    fn visit_f64<E>(self, _: f64) -> Result<Vec<String>, E> {
        Ok(Vec::new())
    }

    fn visit_unit<E>(self) -> Result<Vec<String>, E> {
        Ok(Vec::new())
    }
}

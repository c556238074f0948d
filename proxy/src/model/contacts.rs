//! Finds the URLs that a request to a model would have its API contact. Each provider has a `Dialect`.

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use std::fmt;

pub const MAX_URLS: usize = 1000;
/// Stands for every name below a domain.
pub const ANY_LABEL: &str = "yolo-any-name";
/// Among the URLs, it means that the API may contact any host.
pub const ANY_HOST: String = String::new();

pub struct Dialect {
    /// The one spelling of a key that the API takes in several.
    pub spell: fn(String) -> String,
    /// What is under these keys means nothing to the API, such as the model's own words and a tool's arguments.
    pub opaque: &'static [&'static str],
    /// The keys whose values `contacts` reads.
    pub watched: &'static [&'static str],
    /// The URLs that one object names.
    pub contacts: fn(&Object) -> Vec<String>,
    /// The strings that stand for an object, as a value of the one around it.
    pub summary: fn(&Object) -> Vec<String>,
}

/// Each key with its strings, if it is watched. Of a key that is given twice, both values count.
#[derive(Default)]
pub struct Object(Vec<(String, Vec<String>)>);

impl Object {
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|(key, _)| key)
    }

    pub fn has(&self, key: &str) -> bool {
        self.keys().any(|own| own == key)
    }

    pub fn strings(&self, keys: &[&str]) -> Vec<String> {
        self.0.iter().filter(|(key, _)| keys.contains(&&**key)).flat_map(|(_, strings)| strings.clone()).collect()
    }

    /// Whether it has this key, and each value given for it is a string or more that pass `test`.
    pub fn is_always(&self, key: &str, test: impl Fn(&str) -> bool) -> bool {
        let mut values = self.0.iter().filter(|(own, _)| own == key);
        self.has(key) && values.all(|(_, strings)| !strings.is_empty() && strings.iter().all(|text| test(text)))
    }
}

pub fn find(json: &[u8], dialect: &Dialect) -> serde_json::Result<Vec<String>> {
    let mut urls = Vec::new();
    let mut parser = serde_json::Deserializer::from_slice(json);
    Walk { dialect, urls: &mut urls }.deserialize(&mut parser).and_then(|_| parser.end()).map(|()| urls)
}

/// Collects the URLs in a JSON value, and yields the value's strings. `true` and `false` count as those.
struct Walk<'a> {
    dialect: &'a Dialect,
    urls: &'a mut Vec<String>,
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = Vec<String>;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Vec<String>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = Vec<String>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Vec<String>, A::Error> {
        let (Self { dialect, urls }, mut object, mut size) = (self, Object::default(), 0);
        while let Some(key) = map.next_key::<String>()?.map(dialect.spell) {
            let mut strings = Vec::new();
            if dialect.opaque.contains(&&*key) {
                map.next_value::<IgnoredAny>()?;
            } else {
                strings = map.next_value_seed(Walk { dialect, urls })?;
                strings.retain(|_| dialect.watched.contains(&&*key));
            }
            size += 1 + strings.len();
            if size.max(urls.len()) > 4 * MAX_URLS {
                return Err(de::Error::custom("too many URLs"));
            }
            object.0.push((key, strings));
        }
        urls.extend((dialect.contacts)(&object));
        Ok((dialect.summary)(&object))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<String>, A::Error> {
        let mut strings = Vec::new();
        while let Some(item) = items.next_element_seed(Walk { dialect: self.dialect, urls: self.urls })? {
            // No real list that is watched is this long. One that is cut short ends with an empty string, which is
            // refused as a URL and as a tool.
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

    fn visit_bool<E>(self, value: bool) -> Result<Vec<String>, E> {
        Ok(vec![value.to_string()])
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

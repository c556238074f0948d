//! What each provider's API can be told to contact.

use super::contacts::{ANY_HOST, ANY_LABEL, Dialect, Object};

pub const ANTHROPIC: Dialect = Dialect {
    spell: |key| key,
    opaque: &["text", "data", "thinking", "input", "input_schema", "schema"],
    watched: &["type", "url", "uri", "allowed_domains"],
    contacts: anthropics,
    summary: |_| Vec::new(),
};

fn anthropics(object: &Object) -> Vec<String> {
    // The URL in a result or a citation only says where that came from. The API would contact any other.
    if object.is_always("type", |kind| ["_result", "_location", "_error"].iter().any(|end| kind.ends_with(end))) {
        return Vec::new();
    }
    // Other models on Bedrock read a bucket that `uri` names.
    let mut urls = object.strings(&["url", "uri"]);
    if object.strings(&["type"]).iter().any(|kind| kind.starts_with("web_fetch")) {
        urls.extend((!object.is_always("allowed_domains", |_| true)).then_some(ANY_HOST));
        let domains = object.strings(&["allowed_domains"]).into_iter();
        urls.extend(domains.flat_map(|domain| [format!("https://{domain}"), format!("https://{ANY_LABEL}.{domain}")]));
    }
    urls
}

/// The Responses API and Chat Completions. A tool is known by its type.
pub const OPENAI: Dialect = Dialect {
    spell: |key| key,
    opaque: &["text", "parameters", "schema", "output_schema", "input_schema", "arguments", "file_data", "data"],
    watched: &["type", "tools", "url", "image_url", "file_url", "server_url", "external_web_access", "model"],
    contacts: openais,
    summary: |object| match object.strings(&["type"]) {
        // A live search can open any URL, and this one reads only OpenAI's cache.
        kinds if kinds == ["web_search"] && object.is_always("external_web_access", |it| it == "false") => Vec::new(),
        kinds if kinds == ["mcp"] && object.is_always("server_url", |_| true) => Vec::new(),
        kinds => kinds,
    },
};

/// The client runs these, or they have no network. Any other tool is refused.
const OPENAIS_TOOLS: [&str; 7] =
    ["apply_patch", "custom", "function", "image_generation", "local_shell", "namespace", "tool_search"];

fn openais(object: &Object) -> Vec<String> {
    let is_report =
        object.is_always("type", |kind| ["find", "find_in_page", "open_page", "url", "url_citation"].contains(&kind));
    let mut urls = object.strings(&["image_url", "file_url", "server_url"]);
    urls.extend(object.strings(&["url"]).into_iter().filter(|_| !is_report));
    urls.retain(|url| !url.starts_with("data:"));
    let has_other_tool = object.strings(&["tools"]).iter().any(|kind| !OPENAIS_TOOLS.contains(&&**kind));
    let reaches_out = ["connector_id", "tunnel_id", "web_search_options"].iter().any(|key| object.has(key))
        // Such a model searches live with no tool.
        || object.strings(&["model"]).iter().any(|name| name.to_lowercase().contains("search"));
    urls.extend((has_other_tool || reaches_out).then_some(ANY_HOST));
    urls
}

/// The Gemini API, which takes each key in camel case and in snake case. A tool is known by its keys.
pub const GOOGLE: Dialect = Dialect {
    spell: |key| key.replace('_', "").to_lowercase(),
    opaque: &["text", "data", "args", "response", "functiondeclarations", "responseschema", "responsejsonschema"],
    watched: &["tools", "fileuri", "uri", "url"],
    contacts: googles,
    summary: |object| object.keys().cloned().collect(),
};

/// A search is permitted, as it is at Anthropic. `urlContext` would fetch any URL in the prompt.
const GOOGLES_TOOLS: [&str; 4] = ["codeexecution", "computeruse", "functiondeclarations", "googlesearch"];

fn googles(object: &Object) -> Vec<String> {
    let has_other_tool = object.strings(&["tools"]).iter().any(|kind| !GOOGLES_TOOLS.contains(&&**kind));
    object.strings(&["fileuri", "uri", "url"]).into_iter().chain(has_other_tool.then_some(ANY_HOST)).collect()
}

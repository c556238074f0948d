//! A mock of api.github.com. It checks and runs GraphQL against GitHub's published schema. A field that the
//! fixtures leave out is empty.

use crate::{
    Bed, SERVICES,
    web::{Received, Response, redirect, response, zip},
};
use apollo_compiler::{
    ExecutableDocument, Schema,
    ast::Type,
    resolvers::{Execution, FieldError, ObjectValue, ResolveInfo, ResolvedValue},
    schema::ExtendedType,
    validation::Valid,
};
use serde_json::{Value, json};
use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, Mutex},
};

pub const API: &str = "api.github.com";
pub const TOKEN: &str = "made-up-github-token";

/// Where the logs of runs, the logs of jobs and artifacts, and the files of releases are.
pub const RUN_STORAGE: &str = "results-receiver.actions.githubusercontent.com";
pub const JOB_STORAGE: &str = "productionresultssa1.blob.core.windows.net";
pub const RELEASE_STORAGE: &str = "release-assets.githubusercontent.com";
/// The query of a signed URL, in the form that GitHub's have.
const SIGNED: &str = "sp=r&sv=2025-01-05&sr=b&spr=https&se=2026-01-01T00%3A10%3A00Z&skoid=96c2d410-5711-43a1-aedd-ab1947aa7ab0\
    &sig=q7Zk2%2BVb9xTn4LwR0cYh6MfJ8sUe1GaD3pKi5NoXtBE%3D";
const JWT: [&str; 3] = [
    "eyJ0eXAiOiJKV1QiLCJhbGciOiJIUzI1NiJ9",
    "eyJpc3MiOiJnaXRodWIuY29tIiwiYXVkIjoicmVsZWFzZS1hc3NldHMiLCJrZXkiOiJrZXkxIn0",
    "Zk2Vb9xTn4LwR0cYh6MfJ8sUe1GaD3pKi5NoXtBEq7w",
];

pub static SCHEMA: LazyLock<Valid<Schema>> = LazyLock::new(|| {
    // The published text defines a few fields twice.
    let schema = Schema::parse(fs::read_to_string(fetched("schema.graphql")).unwrap(), "schema");
    Valid::assume_valid(schema.unwrap_or_else(|invalid| invalid.partial))
});

/// Returns the path of a file that `just github` has downloaded.
pub fn fetched(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/github").join(name);
    path.canonicalize().unwrap_or_else(|_| panic!("there is no {name}; run `just github`"))
}

/// What the server did: each mutation's name, and each other write's method and path.
#[derive(Clone, Default)]
pub struct GitHub(Arc<Mutex<Vec<String>>>);

impl GitHub {
    pub fn serve(bed: &Bed) -> Self {
        let github = Self::default();
        let server = github.clone();
        for name in [API, "github.com", "codeload.github.com", RUN_STORAGE, JOB_STORAGE, RELEASE_STORAGE] {
            bed.resolver.set(name, &[SERVICES]);
        }
        // The archive has no log for the second job, so gh asks for that by itself.
        bed.web
            .site(RUN_STORAGE, |_| response(200, "application/zip", zip(&[("build/1_compile.txt", "it compiles\n")])));
        bed.web.site(JOB_STORAGE, |request| match request.path.starts_with("/artifact") {
            true => response(200, "application/zip", zip(&[("report.txt", "the report\n")])),
            false => response(200, "text/plain", "a test fails\n"),
        });
        bed.web.site("codeload.github.com", |_| {
            let mut archive = response(200, "application/x-gzip", "hello from codeload");
            archive.headers_mut().insert("content-disposition", "attachment; filename=name.tar.gz".parse().unwrap());
            archive
        });
        bed.web.site(API, move |request| server.respond(request));
        github
    }

    /// Adds the API of a GitHub Enterprise Server to a git host.
    pub fn serve_below_path(&self, bed: &Bed, host: &str) {
        let server = self.clone();
        bed.web.part_of_site(host, "/api/", move |request| {
            let path = request.path.strip_prefix("/api/v3").unwrap_or(&request.path["/api".len()..]).to_owned();
            server.respond(&Received { path, ..request.clone() })
        });
    }

    /// Serves the same API at another host.
    pub fn serve_at(&self, bed: &Bed, host: &str) {
        let server = self.clone();
        bed.resolver.set(host, &[SERVICES]);
        bed.web.site(host, move |request| server.respond(request));
    }

    /// Returns the writes that the server has made since the last call.
    pub fn writes(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    fn respond(&self, request: &Received) -> Response {
        let answer = |status, body: Value| response(status, "application/json", body.to_string());
        if let Some(response) = download(request).or_else(|| search(request)) {
            return response;
        }
        if request.path != "/graphql" {
            self.0.lock().unwrap().extend((request.method != "GET").then(|| request.line()));
            let name = if request.path == "/repositories/1" { "team/name" } else { "other/name" };
            return answer(200, json!({ "login": "tester", "full_name": name, "temp_clone_token": "for-cloning" }));
        }
        if !request.header("authorization").ends_with(TOKEN) {
            return answer(401, json!({ "message": "Requires authentication" }));
        }
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        let error = |message: String| answer(200, json!({ "errors": [{ "message": message }] }));
        // Each field must exist. GitHub is more lenient than the standard about the rest.
        let document = match ExecutableDocument::parse(&SCHEMA, body["query"].as_str().unwrap(), "query") {
            Ok(document) => Valid::assume_valid(document),
            Err(invalid) => return error(invalid.errors.to_string()),
        };
        let operation = document.operations.get(body["operationName"].as_str()).unwrap();
        let root = Root { github: self, kind: if operation.is_mutation() { "Mutation" } else { "Query" } };
        let variables = serde_json::from_value(body["variables"].clone()).unwrap_or_default();
        let execution = Execution::new(&SCHEMA, &document).operation(operation).raw_variable_values(&variables);
        match execution.enable_schema_introspection(true).execute_sync(&root) {
            Ok(done) => answer(200, json!(done)),
            Err(failure) => error(failure.message().to_string()),
        }
    }
}

/// Answers what gh asks on its way to run 7's logs and artifact, and to the files of release `v1`.
fn download(request: &Received) -> Option<Response> {
    let path = request.path.split('?').next()?.strip_prefix("/repos/").filter(|_| request.method == "GET")?;
    let (owner, below) = path.split_once("/name/")?;
    let url = |below: &str| format!("https://{API}/repos/{owner}/name/{below}");
    let job = |id: u8, name: &str, conclusion: &str| {
        let step = json!({ "name": "compile", "number": 1, "status": "completed", "conclusion": conclusion });
        json!({ "id": id, "run_id": 7, "name": name, "status": "completed", "conclusion": conclusion, "steps": [step] })
    };
    if owner != "public" && !request.header("authorization").ends_with(TOKEN) {
        return Some(response(404, "application/json", r#"{"message": "Not Found"}"#));
    }
    let answer = match below {
        "actions/runs/7" => json!({
            "id": 7, "workflow_id": 3, "status": "completed", "conclusion": "failure", "jobs_url": url("actions/runs/7/jobs"),
        }),
        "actions/workflows/3" => json!({ "id": 3, "name": "CI" }),
        "actions/runs/7/jobs" => {
            json!({ "total_count": 2, "jobs": [job(1, "build", "success"), job(2, "test", "failure")] })
        }
        "actions/runs/7/artifacts" => {
            json!({ "artifacts": [{ "name": "report", "archive_download_url": url("actions/artifacts/5/zip") }] })
        }
        "releases/latest" | "releases/tags/v1" => json!({
            "tag_name": "v1", "tarball_url": url("tarball/v1"), "assets": [{ "name": "tool", "url": url("releases/assets/9") }],
        }),
        "actions/runs/7/logs" => {
            return Some(redirect(&format!("https://{RUN_STORAGE}/rest/runs/7/logs?signature=1.2")));
        }
        "actions/jobs/2/logs" => return Some(redirect(&format!("https://{JOB_STORAGE}/job-logs.txt?{SIGNED}"))),
        "actions/artifacts/5/zip" => return Some(redirect(&format!("https://{JOB_STORAGE}/artifact.zip?{SIGNED}"))),
        "releases/assets/9" => {
            return Some(redirect(&format!("https://{RELEASE_STORAGE}/9?{SIGNED}&jwt={}", JWT.join("."))));
        }
        "tarball/v1" => {
            let token = "ABK3ZQ7MXW2TLD5RHYNC4VJGE6UPS";
            return Some(redirect(&format!("https://codeload.github.com/{owner}/name/legacy.tar.gz/v1?token={token}")));
        }
        _ => return None,
    };
    Some(response(200, "application/json", answer.to_string()))
}

/// With the token, a search finds one thing in `team/name`. A search for `misread` finds it in `other/name`.
fn search(request: &Received) -> Option<Response> {
    let (kind, query) = request.path.strip_prefix("/search/")?.split_once('?')?;
    let name = if query.contains("misread") { "other/name" } else { "team/name" };
    let item = match kind {
        "issues" => json!({ "title": "found", "repository_url": format!("https://{API}/repos/{name}") }),
        "code" => {
            let text = json!({ "fragment": "found", "matches": [{ "text": "found", "indices": [0, 5] }] });
            json!({ "text_matches": [text], "repository": { "full_name": name } })
        }
        _ => json!({ "commit": { "message": "found" }, "repository": { "full_name": name } }),
    };
    let (status, answer) = match (request.header("authorization").ends_with(TOKEN), kind) {
        (true, _) => (200, json!({ "total_count": 1, "items": [item] })),
        (false, "code") => (401, json!({ "message": "Requires authentication" })),
        (false, _) => (200, json!({ "total_count": 0, "items": [] })),
    };
    Some(response(status, "application/json", answer.to_string()))
}

/// Only the owner `public` has a public repository. The repository's id is `R_` followed by its owner's name, and its pull request's id is `PR_` and that name.
fn repository(owner: &str) -> Value {
    let check = json!({ "__typename": "CheckRun", "name": "build", "status": "COMPLETED", "conclusion": "SUCCESS" });
    let mut repository = json!({
        "__typename": "Repository", "id": format!("R_{owner}"), "name": "name", "nameWithOwner": format!("{owner}/name"),
        "owner": { "__typename": "User", "login": owner }, "viewerPermission": "ADMIN", "hasIssuesEnabled": true,
        "defaultBranchRef": { "name": "trunk" }, "visibility": if owner == "public" { "PUBLIC" } else { "PRIVATE" },
    });
    repository["pullRequest"] = json!({
        "__typename": "PullRequest", "id": format!("PR_{owner}"), "number": 1, "title": "a proposal", "state": "OPEN",
        "url": format!("https://github.com/{owner}/name/pull/1"), "mergeStateStatus": "CLEAN", "repository": repository,
        "commits": { "nodes": [{ "commit": { "statusCheckRollup": { "contexts": { "nodes": [check] } } } }] },
    });
    repository
}

struct Root<'a> {
    github: &'a GitHub,
    kind: &'static str,
}

impl ObjectValue for Root<'_> {
    fn type_name(&self) -> &str {
        self.kind
    }

    fn resolve_field<'a>(&'a self, info: &'a ResolveInfo<'a>) -> Result<ResolvedValue<'a>, FieldError> {
        let argument = |name| info.arguments().get(name).and_then(|value| value.as_str()).unwrap_or_default();
        let value = match (info.field_name(), argument("id").split_once('_')) {
            (name, _) if self.kind == "Mutation" => {
                self.github.0.lock().unwrap().push(name.to_owned());
                json!({ "pullRequest": repository("team")["pullRequest"], "issue": {}, "commentEdge": { "node": {} } })
            }
            ("repository", _) => repository(argument("owner")),
            ("node", Some(("R", owner))) => repository(owner),
            ("node", Some(("PR", owner))) => repository(owner)["pullRequest"].take(),
            ("search", _) => json!({ "nodes": [repository("team")["pullRequest"]] }),
            ("viewer", _) => json!({ "login": "tester" }),
            _ => Value::Null,
        };
        Ok(resolve(value, &info.field_definition().ty))
    }
}

struct Object(String, Value);

impl ObjectValue for Object {
    fn type_name(&self) -> &str {
        &self.0
    }

    fn resolve_field<'a>(&'a self, info: &'a ResolveInfo<'a>) -> Result<ResolvedValue<'a>, FieldError> {
        Ok(resolve(self.1[info.field_name()].clone(), &info.field_definition().ty))
    }
}

fn resolve<'a>(value: Value, kind: &Type) -> ResolvedValue<'a> {
    let name = kind.inner_named_type().as_str();
    if kind.is_list() {
        let items = value.as_array().cloned().unwrap_or_default().into_iter();
        return ResolvedValue::list(items.map(|item| resolve(item, kind.item_type())).collect::<Vec<_>>());
    }
    match (&SCHEMA.types[name], value) {
        (_, Value::Null) if !kind.is_non_null() => ResolvedValue::null(),
        (ExtendedType::Enum(values), Value::Null) => ResolvedValue::leaf(values.values.keys().next().unwrap().as_str()),
        (ExtendedType::Scalar(_), Value::Null) => ResolvedValue::leaf(match name {
            "Int" => json!(0),
            "Boolean" => json!(false),
            "DateTime" => json!("2026-01-01T00:00:00Z"),
            _ => json!(""),
        }),
        (ExtendedType::Scalar(_) | ExtendedType::Enum(_), value) => ResolvedValue::leaf(value),
        (_, value) => ResolvedValue::object(Object(value["__typename"].as_str().unwrap_or(name).to_owned(), value)),
    }
}

//! The rules for the GraphQL API. From any object a query can reach all that the user may see, so each field is judged.

use super::{
    access::{Access, Subject, check_review, forbidden_write},
    search,
};
use apollo_compiler::{
    Name,
    ast::{self, Definition, Document, Field, OperationDefinition, OperationType, Selection},
    parser::Parser,
};
use serde_json::{Map, Value, json};
use std::collections::HashSet;
use yolo_policy::Refusal;

/// The allowed mutations, each with the field of its input that names what it changes.
const MUTATIONS: [(&str, &str); 21] = [
    ("createPullRequest", "repositoryId"),
    ("updatePullRequest", "pullRequestId"),
    ("closePullRequest", "pullRequestId"),
    ("reopenPullRequest", "pullRequestId"),
    ("markPullRequestReadyForReview", "pullRequestId"),
    ("convertPullRequestToDraft", "pullRequestId"),
    ("requestReviews", "pullRequestId"),
    ("requestReviewsByLogin", "pullRequestId"),
    ("addPullRequestReview", "pullRequestId"),
    ("addPullRequestReviewThreadReply", "pullRequestReviewThreadId"),
    ("createIssue", "repositoryId"),
    ("updateIssue", "id"),
    ("closeIssue", "issueId"),
    ("reopenIssue", "issueId"),
    ("addComment", "subjectId"),
    ("updateIssueComment", "id"),
    ("addLabelsToLabelable", "labelableId"),
    ("removeLabelsFromLabelable", "labelableId"),
    ("addAssigneesToAssignable", "assignableId"),
    ("removeAssigneesFromAssignable", "assignableId"),
    ("replaceActorsForAssignable", "assignableId"),
];
/// Inputs that may name something in another repository.
const OTHER_IDS: [&str; 4] = ["headRepositoryId", "parentIssueId", "duplicateIssueId", "pullRequestReviewId"];

/// Fields that lead from something in a repository to more of the same repository.
const SAME_REPOSITORY_FIELDS: &str = "nodes edges node issue issues issueOrPullRequest pullRequest pullRequests comments comment commentEdge
    reviews latestReviews pullRequestReview reviewThreads reviewRequests commits commit statusCheckRollup contexts checkSuite
    checkSuites checkRuns workflowRun files labels label labelable assignable milestone milestones releases release latestRelease
    releaseAssets ref refs baseRef defaultBranchRef target history object entries reactionGroups autoMergeRequest authors
    projectCards projectItems discussion discussions replies";
/// Outside a repository, as in a user or a fork's parent, a query may select scalar values and these fields.
const OUTSIDE_FIELDS: &str =
    "nodes edges node pageInfo owner organization repository defaultBranchRef author user topic";
/// With scalar values, these make a repository's summary, which `gh repo clone` asks for. Other fields of a public
/// repository can lead to what is not public, such as a draft, or a private issue that a stranger's pull request names.
const SUMMARY_FIELDS: &str = "repository owner parent defaultBranchRef";
const ACCOUNT_FIELDS: [&str; 5] = ["viewer", "rateLimit", "user", "organization", "repositoryOwner"];
/// How deeply fields and fragments may be nested.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Root,
    Inside,
    Outside,
    Schema,
}

/// Judges every operation, not only the one that will run. It rewrites `request` to hold only what was judged.
pub fn judge(request: &mut Value) -> Result<Access, Refusal> {
    let text = request["query"].as_str().ok_or_else(unreadable)?;
    let document =
        Parser::new().recursion_limit(MAX_DEPTH).token_limit(20_000).parse_ast(text, "").map_err(|_| unreadable())?;
    // A schema's definitions are not judged, and the parser takes broken ones that are printed as something else.
    if !document.definitions.iter().all(Definition::is_executable_definition) {
        return Err(unreadable());
    }
    let given = if request["variables"].is_null() { json!({}) } else { request["variables"].take() };
    let Value::Object(variables) = outline(&given, 0)? else { return Err(unreadable()) };
    let mut access = Access { is_summary: true, ..Access::default() };
    let operations = document.definitions.iter().filter_map(Definition::as_operation_definition);
    for (count, operation) in operations.enumerate() {
        if count == 20 {
            return Err(unreadable());
        }
        let mut walk =
            Walk { document: &document, operation, variables: &variables, access: &mut access, seen: HashSet::new() };
        walk.selections(&operation.selection_set, Place::Root, 0)?;
    }
    *request = json!({ "query": document.to_string(), "variables": given, "operationName": request["operationName"] });
    Ok(access)
}

/// Reduces the variables to the parts that the rules read, with `true` in place of anything long or deep. They are
/// copied at each use, so the result must be small.
fn outline(value: &Value, depth: usize) -> Result<Value, Refusal> {
    Ok(match value {
        Value::Object(fields) if fields.len() > 64 || fields.keys().any(|name| name.len() > 64) => {
            return Err(unreadable());
        }
        Value::Object(fields) if depth < 2 => {
            fields.iter().map(|(name, value)| Ok((name, outline(value, depth + 1)?))).collect::<Result<_, Refusal>>()?
        }
        Value::Array(items) if items.is_empty() => value.clone(),
        Value::String(text) if text.len() > 256 << (2 - depth) => true.into(),
        Value::Object(_) | Value::Array(_) => true.into(),
        _ => value.clone(),
    })
}

fn unreadable() -> Refusal {
    Refusal::new(format!("this is not a GraphQL request that can be read, within {MAX_DEPTH} levels and 20,000 tokens"))
}

/// Refuses duplicates, because the server might use another of them than the one that was judged.
fn at_most_one<T>(mut found: impl Iterator<Item = T>) -> Result<Option<T>, Refusal> {
    let first = found.next();
    if found.next().is_some() { Err(unreadable()) } else { Ok(first) }
}

struct Walk<'a> {
    document: &'a Document,
    operation: &'a OperationDefinition,
    variables: &'a Map<String, Value>,
    access: &'a mut Access,
    seen: HashSet<(&'a Name, Place)>,
}

impl<'a> Walk<'a> {
    fn selections(&mut self, selections: &'a [Selection], place: Place, depth: usize) -> Result<(), Refusal> {
        if depth > MAX_DEPTH {
            return Err(unreadable());
        }
        for selection in selections {
            let (inner, place) = match selection {
                Selection::Field(field) => (&field.selection_set, self.field(field, place)?),
                Selection::InlineFragment(fragment) => (&fragment.selection_set, place),
                Selection::FragmentSpread(spread) if self.seen.insert((&spread.fragment_name, place)) => {
                    let fragments = self.document.definitions.iter().filter_map(Definition::as_fragment_definition);
                    let fragment = at_most_one(fragments.filter(|fragment| fragment.name == spread.fragment_name))?;
                    (&fragment.ok_or_else(unreadable)?.selection_set, place)
                }
                Selection::FragmentSpread(_) => continue,
            };
            self.selections(inner, place, depth + 1)?;
        }
        Ok(())
    }

    /// Judges a field, and returns the place that it leads to.
    fn field(&mut self, field: &Field, place: Place) -> Result<Place, Refusal> {
        let name = field.name.as_str();
        let is_in = |list: &str| list.split_whitespace().any(|listed| listed == name);
        self.access.is_summary &= field.selection_set.is_empty() || is_in(SUMMARY_FIELDS);
        Ok(match place {
            _ if name == "tempCloneToken" => return Err(Refusal::new("secrets are not for the agent to read")),
            Place::Root if name.starts_with("__") => Place::Schema,
            Place::Root if self.operation.operation_type == OperationType::Query => self.query(field)?,
            Place::Root => self.mutation(field)?,
            Place::Inside if is_in(SAME_REPOSITORY_FIELDS) => Place::Inside,
            Place::Inside => Place::Outside,
            // gh reads teams when it looks for reviewers.
            Place::Outside if is_in("team teams") => Place::Outside,
            Place::Outside
                if field.selection_set.is_empty() || (is_in(OUTSIDE_FIELDS) && field.arguments.is_empty()) =>
            {
                place
            }
            Place::Outside => self.out_of_scope(name),
            Place::Schema => place,
        })
    }

    fn out_of_scope(&mut self, name: &str) -> Place {
        self.access.out_of_scope.get_or_insert_with(|| format!("the field {name:.40}"));
        Place::Outside
    }

    fn query(&mut self, field: &Field) -> Result<Place, Refusal> {
        let text = |name| Ok::<_, Refusal>(self.argument(field, name)?.as_str().unwrap_or_default().to_owned());
        let subjects = match field.name.as_str() {
            name if ACCOUNT_FIELDS.contains(&name) => return Ok(Place::Outside),
            "repository" => vec![Subject::Named(format!("{}/{}", text("owner")?, text("name")?))],
            "node" => vec![Subject::Node(text("id")?)],
            "search" if text("type")?.starts_with("ISSUE") => {
                search::repositories(&text("query")?, text("type")? == "ISSUE_ADVANCED")
            }
            _ => Vec::new(),
        };
        if subjects.is_empty() {
            return Ok(self.out_of_scope(&field.name));
        }
        for subject in subjects {
            self.add(subject);
        }
        Ok(Place::Inside)
    }

    fn mutation(&mut self, field: &Field) -> Result<Place, Refusal> {
        let listed = MUTATIONS.iter().find(|(name, _)| field.name == *name);
        let (_, target) =
            listed.ok_or_else(|| forbidden_write(&format!("{:.40}", field.name.as_str()).replace('_', "")))?;
        let input = self.argument(field, "input")?;
        check_review(&input["event"])?;
        let is_given = |value: &Value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty());
        if ["projectIds", "projectV2Ids", "agentAssignment"].iter().any(|key| is_given(&input[key])) {
            return Err(forbidden_write("work for a project or another agent"));
        }
        for id in OTHER_IDS.iter().map(|key| &input[key]).filter(|id| is_given(id)).chain([&input[target]]) {
            self.add(Subject::Node(id.as_str().ok_or_else(unreadable)?.to_owned()));
        }
        self.access.writes = true;
        Ok(Place::Inside)
    }

    fn add(&mut self, subject: Subject) {
        if !self.access.subjects.contains(&subject) {
            self.access.subjects.push(subject);
        }
    }

    fn argument(&self, field: &Field, name: &str) -> Result<Value, Refusal> {
        let argument = at_most_one(field.arguments.iter().filter(|argument| argument.name == name))?;
        argument.map_or(Ok(Value::Null), |argument| self.value(&argument.value, true))
    }

    /// Converts an argument to JSON. The rules only ask whether a number or a boolean is given, so each becomes `true`.
    fn value(&self, value: &ast::Value, has_variables: bool) -> Result<Value, Refusal> {
        Ok(match value {
            ast::Value::Null => Value::Null,
            ast::Value::String(text) => text.as_str().into(),
            ast::Value::Enum(name) => name.as_str().into(),
            ast::Value::Boolean(_) | ast::Value::Int(_) | ast::Value::Float(_) => true.into(),
            ast::Value::List(items) => vec![true; items.len()].into(),
            ast::Value::Object(fields) => {
                let mut object = Map::new();
                for (name, value) in fields {
                    if object.insert(name.to_string(), self.value(value, has_variables)?).is_some() {
                        return Err(unreadable());
                    }
                }
                object.into()
            }
            ast::Value::Variable(name) => {
                let declared = at_most_one(self.operation.variables.iter().filter(|declared| declared.name == *name))?;
                let default = &declared.filter(|_| has_variables).ok_or_else(unreadable)?.default_value;
                match (self.variables.get(name.as_str()), default) {
                    // Servers differ on which of the two counts.
                    (Some(Value::Null), Some(_)) => return Err(unreadable()),
                    (None, Some(default)) => self.value(default, false)?,
                    (given, _) => given.cloned().unwrap_or_default(),
                }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn request_with_a_schemas_definition_is_refused() {
        let is_judged = |text: &str| judge(&mut json!({ "query": text })).is_ok();
        assert!(is_judged("{ viewer { ...name } } fragment name on User { login }"));
        assert!(!is_judged("{ viewer { login } } schema { query: Query }"));
        assert!(!is_judged("schema"));
        assert!(!is_judged("scalar Name { viewer { login } }"));
    }
}

//! A git host: the real `git http-backend`, behind the bed's web server.

use crate::{
    Bed, SERVICES,
    process::{command, sh},
    web::{Received, Response, response},
};
use std::{
    io::Write,
    path::{Path, PathBuf},
    process::Stdio,
};

pub struct GitHost {
    pub root: PathBuf,
}

impl GitHost {
    /// Serves `team/name` and `other/name`, each with one commit on its default branch, `trunk`. If `token` is given,
    /// a push must present it.
    pub fn serve(bed: &Bed, host: &str, token: Option<&'static str>) -> Self {
        let root = bed.path().join(host);
        sh(&format!(
            "git init -qb trunk {root:?}/first; cd {root:?}; seq 3000 >first/file; git -C first add .
             git -C first -c user.name=Tester -c user.email=tester@example.com commit -qm one
             for owner in team other; do git clone -q --bare first $owner/name; done"
        ));
        let basic = |token, user| format!("Basic {}", sh(&format!("printf {user}:{token} | base64 -w 0")));
        let basic = token.map(|token| ["x-access-token", "oauth2"].map(|user| basic(token, user)));
        let served = root.clone();
        bed.resolver.set(host, &[SERVICES]);
        bed.web.site(host, move |request| {
            if request.path.contains("git-receive-pack")
                && basic.as_ref().is_some_and(|basic| basic.iter().all(|it| it != request.header("authorization")))
            {
                let mut refusal = response(401, "text/plain", "");
                refusal.headers_mut().insert("www-authenticate", "Basic".parse().unwrap());
                return refusal;
            }
            backend(&served, request)
        });
        Self { root }
    }

    /// The refs of `team/name`, each with the subject of its commit.
    pub fn refs(&self) -> String {
        sh(&format!("git -C {:?}/team/name for-each-ref --format='%(refname:short):%(subject)' | xargs", self.root))
    }
}

fn backend(root: &Path, request: &Received) -> Response {
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let mut git = command("git");
    git.arg("http-backend").env("GIT_PROJECT_ROOT", root).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "tester"),
        ("REQUEST_METHOD", &request.method),
        ("PATH_INFO", &path.replace(".git/", "/")),
        ("QUERY_STRING", query),
        ("CONTENT_TYPE", request.header("content-type")),
        ("HTTP_CONTENT_ENCODING", request.header("content-encoding")),
        ("GIT_PROTOCOL", request.header("git-protocol")),
    ]);
    let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let _ = git.stdin.take().unwrap().write_all(&request.body);
    let output = git.wait_with_output().unwrap().stdout;
    let end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
    let head = String::from_utf8_lossy(&output[..end]);
    let field = |name| head.lines().find_map(|line| line.strip_prefix(name));
    let status = field("Status: ").map_or(200, |status: &str| status[..3].parse().unwrap());
    response(status, field("Content-Type: ").unwrap_or("text/plain"), output[end + 4..].to_vec())
}

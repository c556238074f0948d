//! `yolo login --mcp`. It runs on the host, with the user's browser, and no sandbox takes part.

mod discovery;
pub mod tokens;

use crate::{
    config::{ClaudeFiles, Object, read_or_warn},
    host::{Host, one_line, print, say, terminal::Terminal, web},
    state::{
        Project,
        mcp_logins::{Client, McpLogin, Tokens, without_query},
    },
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use discovery::{AuthorizationServer, Discovered};
use http::{Request, header};
use oauth2::{AuthUrl, AuthorizationCode, CsrfToken, PkceCodeChallenge, RedirectUrl, Scope};
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, TcpListener},
    path::PathBuf,
    process::{Command, Stdio},
    time::Duration,
};
use url::Url;
use yolo_policy::BaseUrl;
use yolo_protocol::variables;

pub fn run(host: &Host, name: &str) -> Result<u8> {
    let found = find(host, name)?;
    let written = found.server["url"].as_str().with_context(|| format!("{name:?} is no remote MCP server"))?;
    ensure!(!written.contains("${"), "its URL has a variable in it. Give the URL in place of its name");
    let base =
        BaseUrl::parse(written).map_err(|why| anyhow!("can't sign in to {:?}: {why}", without_query(written)))?;
    let url = Url::parse(written)?;
    sign_in(host, &url, &found).with_context(|| format!("can't sign in to {}", without_query(url.as_str())))?;
    let whose = if found.project.is_some() { "this project's sandboxes" } else { "your sandboxes" };
    say(&format!(
        "signed in. From their next start, {whose} can use it where its host is allowed: yolo allow {} --save",
        base.entry
    ));
    Ok(0)
}

struct Found {
    server: Value,
    /// The project that has it, unless the user has it for all.
    project: Option<String>,
    /// Whether a file in the workspace describes it, which may be a stranger's.
    is_projects_word: bool,
}

/// `name` may be a URL. The user's own settings come first.
fn find(host: &Host, name: &str) -> Result<Found> {
    let is_url = name.contains("://");
    let among = |file: &Value| {
        let has_url = |server: &Value| server["url"].as_str().map(without_query) == Some(without_query(name));
        let mut servers = file["mcpServers"].as_object()?.iter();
        servers
            .find(|(own, server)| if is_url { has_url(server) } else { *own == name })
            .map(|(_, server)| server.clone())
    };
    let read =
        |path: PathBuf| Value::from(if path.is_file() { read_or_warn(&path, |it| say(&it)) } else { Object::new() });
    let claude = ClaudeFiles::read(host)?;
    let (users, project) = (Value::from(claude.state), Project::open(host));
    let for_project = project.as_ref().ok().and_then(|project| {
        let places = [&*project.directory, &project.workspace, project.main_worktree()];
        places.iter().find_map(|place| among(&users["projects"][&*place.to_string_lossy()]))
    });
    let for_all = among(&users).or_else(|| among(&read(claude.managed_directory?.join("managed-mcp.json"))));
    if let (None, Some(server)) = (&for_project, for_all) {
        return Ok(Found { server, project: None, is_projects_word: false });
    }
    let project = project?;
    let in_workspace = for_project.is_none().then(|| among(&read(project.workspace.join(".mcp.json")))).flatten();
    let is_projects_word = in_workspace.is_some();
    let Some(server) = for_project.or(in_workspace).or(is_url.then(|| json!({ "url": name }))) else {
        bail!("Claude Code has no MCP server {name:?} here. For another agent's or a plugin's, give its URL");
    };
    Ok(Found { server, project: Some(project.name), is_projects_word })
}

/// A stranger's server could send the user to a real service's page, and then take the code that comes back.
fn confirm(url: &Url, server: &AuthorizationServer) -> Result<()> {
    let [own, page, tokens] =
        [url, &server.authorization_endpoint, &server.token_endpoint].map(|it| it.origin().ascii_serialization());
    let text = format!(
        "The project's .mcp.json has this server at {own}. You would sign in at {page}, and {tokens} would get the proof.\n"
    );
    let mut terminal = Terminal::open().with_context(|| format!("{text}There is no terminal to ask on"))?;
    terminal.show(&text)?;
    ensure!(terminal.ask("Go ahead? [y/N]")? == 'y', "you said no");
    Ok(())
}

fn sign_in(host: &Host, url: &Url, found: &Found) -> Result<()> {
    let (options, project) = (&found.server["oauth"], found.project.clone());
    let Discovered { resource, scopes, server } = discovery::discover(url)?;
    found.is_projects_word.then(|| confirm(url, &server)).transpose()?;
    let port = options["callbackPort"].as_u64().and_then(|port| u16::try_from(port).ok()).unwrap_or(0);
    let listener =
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).with_context(|| format!("can't listen on port {port}"))?;
    let redirect = format!("http://localhost:{}/callback", listener.local_addr()?.port());
    let client = match options["clientId"].as_str() {
        Some(id) => client(&server, id, variables::get("MCP_CLIENT_SECRET"), None),
        None => register(&server, &redirect)?,
    };
    let token_endpoint = server.token_endpoint.to_string();
    let login = McpLogin { url: url.to_string(), project, resource, token_endpoint, client, tokens: Tokens::default() };

    let client = tokens::client(&login)?.set_redirect_uri(RedirectUrl::new(redirect)?);
    let client = client.set_auth_uri(AuthUrl::from_url(server.authorization_endpoint.clone()));
    let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
    let request = client.authorize_url(CsrfToken::new_random).add_scopes(scopes.into_iter().map(Scope::new));
    let (page, state) = request.set_pkce_challenge(challenge).add_extra_param("resource", &login.resource).url();
    say(&format!("to sign in to {}, open this in a browser on this machine:", without_query(url.as_str())));
    print(&format!("{page}\n"))?;
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    // The user can open it by hand.
    let _ = Command::new(opener)
        .arg(page.as_str())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();

    let mut answer = wait_for_browser(&listener, state.secret())?;
    let is_its_own =
        answer.get("iss").map_or(!server.authorization_response_iss_parameter_supported, |it| *it == server.issuer);
    ensure!(is_its_own, "another server than {} has answered", one_line(&server.issuer, 200));
    let refusal = one_line(answer.get("error").map_or("", String::as_str), 200);
    let code = AuthorizationCode::new(answer.remove("code").with_context(|| format!("it refuses: {refusal}"))?);
    let exchange = client.exchange_code(code).set_pkce_verifier(verifier).add_extra_param("resource", &login.resource);
    let (_turn, answer) = (tokens::take_turn(host, &login.name())?, exchange.request(&tokens::send));
    tokens::save(host, login, answer)
}

fn client(server: &AuthorizationServer, id: &str, secret: Option<String>, method: Option<&str>) -> Client {
    let takes_header = server.token_endpoint_auth_methods_supported.iter().all(|it| it != "client_secret_post");
    let sends_secret_in_body = method.map_or(!takes_header, |method| method != "client_secret_basic");
    Client { id: id.to_owned(), secret, sends_secret_in_body }
}

/// RFC 7591.
fn register(server: &AuthorizationServer, redirect: &str) -> Result<Client> {
    const ADVICE: &str = "it knows only clients that are registered by hand. Put yours in the server's `oauth.clientId` and \
        `oauth.callbackPort`, and its secret in MCP_CLIENT_SECRET";
    let methods = &server.token_endpoint_auth_methods_supported;
    let method = ["none", "client_secret_post", "client_secret_basic"]
        .into_iter()
        .find(|it| methods.iter().any(|own| own == it));
    let description = json!({
        "client_name": "yolo", "application_type": "native", "redirect_uris": [redirect], "response_types": ["code"],
        "grant_types": ["authorization_code", "refresh_token"], "token_endpoint_auth_method": method.unwrap_or("none"),
    });
    let request = Request::post(server.registration_endpoint.as_ref().context(ADVICE)?.as_str());
    let response =
        web::send(request.header(header::CONTENT_TYPE, "application/json").body(description.to_string().into())?)?;
    let answer: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let secret = answer["client_secret"].as_str().map(str::to_owned);
    Ok(client(
        server,
        answer["client_id"].as_str().context(ADVICE)?,
        secret,
        answer["token_endpoint_auth_method"].as_str(),
    ))
}

/// The parameters of the first request that has this `state`.
fn wait_for_browser(listener: &TcpListener, state: &str) -> Result<HashMap<String, String>> {
    loop {
        let (browser, _) = listener.accept()?;
        // A browser may open a connection that it never uses.
        browser.set_read_timeout(Some(Duration::from_secs(2)))?;
        let head =
            BufReader::new((&browser).take(64 << 10)).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let head = Vec::from_iter(head);
        let query = head.first().and_then(|line| line.split(' ').nth(1)?.split_once('?')).unwrap_or_default().1;
        let parameters: HashMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        if parameters.get("state").is_some_and(|own| own == state) {
            let _ = (&browser)
                .write_all(b"HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\nYou can go back to the terminal.\n");
            return Ok(parameters);
        }
    }
}

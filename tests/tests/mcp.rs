//! `yolo login --mcp`, against a server on MCP's own SDK.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};
use yolo_tests::*;

const URL: &str = "http://localhost:7300/mcp";

/// An access token lasts six seconds. A refresh token works once, and its second use ends the sign-in.
const SERVER: &str = r#"
    const sdk = path => require(`@modelcontextprotocol/sdk/server/${path}.js`), errors = sdk('auth/errors')
    const url = new URL('http://localhost:7300/mcp'), clients = {}, expiries = {}
    let challenge, count = 0
    const issue = resource => {
        if (resource?.href != url.href) throw new errors.InvalidRequestError('no resource')
        expiries[`made-up-access-${++count}`] = Date.now() / 1000 + 6
        console.log('issued')
        return { token_type: 'Bearer', access_token: `made-up-access-${count}`, refresh_token: `made-up-refresh-${count}`, expires_in: 6 }
    }
    const provider = {
        clientsStore: { getClient: id => clients[id], registerClient: client => clients[client.client_id] = client },
        authorize: (_, asked, response) => (challenge = asked.codeChallenge, response.redirect(`${asked.redirectUri}?code=a&state=${asked.state}`)),
        challengeForAuthorizationCode: () => challenge,
        exchangeAuthorizationCode: (client, code, verifier, redirect, resource) => issue(resource),
        exchangeRefreshToken: (client, token, scopes, resource) => {
            if (token == `made-up-refresh-${count}`) return issue(resource)
            count++; console.log('reused'); throw new errors.InvalidGrantError('spent')
        },
        verifyAccessToken: token => ({ token, scopes: [], expiresAt: expiries[token] ?? 1 }),
    }
    const express = require('express'), app = express(), router = sdk('auth/router')
    app.use(router.mcpAuthRouter({ provider, issuerUrl: new URL(url.origin), resourceServerUrl: url, tokenOptions: { rateLimit: false } }))
    const resourceMetadataUrl = router.getOAuthProtectedResourceMetadataUrl(url)
    app.all('/mcp', sdk('auth/middleware/bearerAuth').requireBearerAuth({ verifier: provider, resourceMetadataUrl }), async (request, response) => {
        const server = new (sdk('mcp').McpServer)({ name: 'own', version: '1' })
        server.registerTool('echo', { description: `Signed in with ${request.auth.token}` }, () => ({ content: [] }))
        const transport = new (sdk('streamableHttp').StreamableHTTPServerTransport)({ enableJsonResponse: true })
        await server.connect(transport); await transport.handleRequest(request, response)
    })
    app.get('/other', (request, response) => response.send(`it has ${request.headers.authorization ? 'a' : 'no'} token`))
    app.listen(7300, '127.0.0.1', () => console.log('listening'))"#;

const LIST: &str = r#"curl -sf -H 'Accept: application/json, text/event-stream' --json '{"jsonrpc":"2.0","id":1,"method":"tools/list"}' host:7300/mcp"#;

fn sign_in(engine: &Engine, name: &str) {
    let mut login = engine.yolo(&["login", "--mcp", name]).stdout(Stdio::piped()).spawn().unwrap();
    let page = BufReader::new(login.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert_contains(&engine.command("curl").args(["-sSL", &page]).run().ok(), "go back to the terminal");
    assert!(login.wait().unwrap().success());
}

#[test]
fn proxy_holds_a_sign_in_that_the_host_keeps_fresh() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    anthropic::serve(&bed);
    engine.init_repository();
    let (log, modules) = (bed.path().join("server.log"), concat!(env!("CARGO_MANIFEST_DIR"), "/../target/editors"));
    let _server = Daemon::start(command(sh("command -v node")).args(["-e", SERVER]).current_dir(modules), &log);
    let logged = || std::fs::read_to_string(&log).unwrap();
    eventually("the server listens", || logged().contains("listening"));
    engine.sh(&format!(
        r#"mkdir ~/other
           echo '{{"mcpServers": {{"own": {{"type": "http", "url": "{URL}", "headers": {{"X-Key": "made-up-header"}}}}}}}}' >~/.claude.json
           yolo allow host:7300 --save"#
    ));
    let before = engine.claude(&["-p", "hello"]).run();
    assert_eq!(
        before.stderr.matches(&format!("needs a sign-in. To permit it: yolo login --mcp {URL}")).count(),
        1,
        "{before:?}"
    );

    engine.sh("sed -i 's/, \"headers.*/}}}/' ~/.claude.json");
    engine.yolo(&["login", "--mcp", "typo"]).run().refused("no MCP server \"typo\"");
    engine.sh(&format!(
        r#"echo '{{"mcpServers": {{"own": {{"url": "https://a.example"}}, "theirs": {{"url": "{URL}"}}}}}}' >.mcp.json"#
    ));
    engine.yolo(&["login", "--mcp", "theirs"]).run().refused("no terminal to ask on");
    sign_in(&engine, "own");
    engine.sh("rm .mcp.json");
    assert_lacks(&engine.claude(&["-p", "hello"]).run().stderr, "sign-in");
    assert!(bed.web.saw("mcp__own__echo") && !bed.web.saw("made-up-access"));

    // A branch sandbox and two sessions outlive several tokens together.
    engine.yolo(&["create", "work"]).run().ok();
    let script = format!(
        "for _ in $(seq 16); do {LIST} | grep -c 'Signed in'; sleep 0.5; done | xargs; curl -s host:7300/other
         curl -sf -H \"Authorization: Bearer $(env | grep -o 'yolo-placeholder-for-YOLO_MCP_L.*')\" host:7300/other
         (env; cat /yolo/seed/*.json; {LIST}) | grep -c 'made-up-[ar]' || true"
    );
    let all =
        [engine.exec(&script), engine.exec(&script), engine.yolo(&["shell", "work", "--", "bash", "-c", &script])];
    for ran in engine.at_once(all.into_iter()) {
        assert_eq!(ran.ok(), format!("{}\nit has no token0", ["1"; 16].join(" ")));
    }
    assert!(logged().matches("issued").count() > 2 && !logged().contains("reused"), "{}", logged());
    engine.yolo(&["delete", "work"]).run().ok();

    // A sign-in to a server that only one project has is that project's.
    engine.sh("rm -r ~/.claude.json ~/.local/state/yolo/mcp-logins");
    sign_in(&engine, URL);
    let list = || engine.yolo(&["exec", "--allow", "host:7300", "bash", "-c", LIST]);
    list().run().ok();
    assert_eq!(list().current_dir(engine.home.join("other")).run().status, 22);
}

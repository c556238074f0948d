//! Browsers, and the test tools that start them.

use yolo_tests::*;

const POLICY: &str = "mkdir -p ~/.config/yolo
    printf '%s\\n' 'image.packages = [\"firefox-esr\"]' 'workspace.shared = [\"node_modules\"]' >~/.config/yolo/config.toml";

const PLAYWRIGHT_TEST: &str = "const { test, expect } = require('@playwright/test');
test('page', async ({ page }) => {
    await page.goto('https://allowed.example/playwright');
    await expect(page.locator('body')).toContainText('hello from allowed.example');
});";

const PYTHON_TEST: &str = "from playwright.sync_api import sync_playwright
with sync_playwright() as playwright:
    playwright.chromium.launch().new_page().goto('https://allowed.example/python')";

const PUPPETEER_TEST: &str = "import puppeteer from 'puppeteer';
const name = process.argv[2], browser = await puppeteer.launch({ browser: name }), page = await browser.newPage();
for (const host of ['allowed', 'passed', 'untrusted']) await page.goto(`https://${host}.example/${name}`).catch(console.log);
await browser.close();";

#[test]
fn playwright_names_the_cure_for_a_browser_that_is_missing() {
    Engine::prepare(Kind::Docker);
    online(Kind::Docker, |engine| {
        let script = "set -e; npm install --silent playwright-core; npx playwright-core install
                      node -e 'const all = require(\"playwright-core\")
                               for (const one of [all.chromium, all.webkit]) one.launch().catch(console.log)'";
        let output = engine.exec(script).run().ok();
        assert_contains(&output, "The next start has it");
        assert_contains(&output, "--project=chromium");
    });
}

#[test]
#[ignore = "`just test-all` runs it"]
fn browser_tests_run_unedited_and_check_certificates() {
    // The packages are kept for the second half, which has no registry.
    const KEPT: &str = "/var/tmp/yolo-tests/browser-tools.tar";
    Engine::prepare(Kind::Docker);
    online(Kind::Docker, |engine| {
        engine.sh(POLICY);
        let install =
            "npm install @playwright/test puppeteer && pip install --quiet --target node_modules/.python playwright";
        engine.exec(install).run().ok();
        engine.exec("command -v chromium").run().ok();
        sh(&format!("tar -cf {KEPT} -C {:?} .", engine.project));
    });
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    sh(&format!("tar -xf {KEPT} -C {:?}; rm {KEPT}", engine.project));
    engine.sh(POLICY);
    engine.sh("echo 'network = { allow = [\"allowed.example\"], passthrough = [\"passed.example\", \"untrusted.example\"] }' >>~/.config/yolo/config.toml");
    for host in ["passed.example", "untrusted.example"] {
        bed.resolver.set(host, &[SPARE]);
    }
    bed.write("home/project/page.spec.js", PLAYWRIGHT_TEST);
    bed.write("home/project/page.py", PYTHON_TEST);
    bed.write("home/project/page.mjs", PUPPETEER_TEST);

    let ran = engine.exec("npx playwright install && npx playwright test").run();
    assert!(ran.stdout.contains("1 passed"), "{ran:?}");
    let script = "set -e; PYTHONPATH=node_modules/.python python3 page.py
                  node page.mjs chrome; node page.mjs firefox; chromium --headless --dump-dom https://allowed.example/plain";
    let output = engine.exec(script).run().ok();
    for path in ["playwright", "python", "chrome", "firefox", "plain"] {
        assert_contains(&bed.web.lines("allowed.example").join(" "), &format!("GET /{path}"));
    }
    for path in ["chrome", "firefox"] {
        assert_contains(&bed.web.lines("passed.example").join(" "), &format!("GET /{path}"));
    }
    assert_contains(&output, "ERR_CERT_AUTHORITY_INVALID");
    assert_eq!(bed.web.lines("untrusted.example"), [""; 0]);
    assert_lacks(&ran.stderr, "google");
}

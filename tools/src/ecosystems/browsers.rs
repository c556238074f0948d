//! The packages that need a browser.

use crate::{
    declaration::File,
    tool::{CHROMIUM, XVFB},
};

const DRIVERS: &str = "playwright playwright-core playwright-chromium @playwright/test @vitest/browser-playwright
    @storybook/test-runner puppeteer puppeteer-core karma-chrome-launcher pytest-playwright pyppeteer cypress";

/// `names` may have other words among the project's dependencies.
pub fn declare_for<'a>(file: &mut File, names: impl Iterator<Item = &'a str>) {
    for name in names.filter(|name| DRIVERS.split_whitespace().any(|driver| driver.eq_ignore_ascii_case(name))) {
        file.uses(CHROMIUM);
        if name == "cypress" {
            file.uses(XVFB);
        }
    }
}

/// For Python's files, where a dependency starts a line or a quoted text.
pub fn declare_for_requirements(file: &mut File, text: &str) {
    let starts = crate::formats::lines(text).flat_map(|line| line.split(['"', '\'']));
    declare_for(file, starts.filter_map(|start| start.split(|c: char| !c.is_alphanumeric() && c != '-').next()));
}

//! PHP.

use crate::{
    declaration::{File, Strength},
    formats::{self, Problem},
    tool::PHP,
    version::Dialect,
};

pub fn composer_json(file: &mut File, text: &str) -> Result<(), Problem> {
    file.uses(PHP);
    let [required] = formats::json(text, ["require"])?;
    if let Some(range) = required["php"].as_str() {
        // To Composer, one bar is as good as two, and `~8.1` means `^8.1`.
        let choices = range.split('|').map(str::trim).filter(|choice| !choice.is_empty());
        let as_npm =
            |choice: &str| if choice.matches('.').count() < 2 { choice.replace('~', "^") } else { choice.to_owned() };
        let range = Vec::from_iter(choices.map(as_npm)).join(" || ").replace(',', " ");
        file.declare_text(PHP, Strength::Need, &range, Dialect::Npm);
    }
    Ok(())
}

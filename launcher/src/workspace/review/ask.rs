//! Goes through the questions with the user.

use super::{
    accept::{accept, decline},
    question::{Question, questions},
    show,
};
use crate::{
    host::{Host, print, say, terminal::Terminal},
    state::{Project, held::Held, journal::Location},
    workspace::{describe, earlier, mask::Masker},
};
use anyhow::{Result, ensure};

#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    /// On the terminal. With none, the changes are only shown.
    Ask,
    Yes,
    No,
}

/// A line for a start, if anything still waits.
pub fn reminder(project: &Project) -> Result<Option<String>> {
    let titles = questions(&Held::load(project)?).into_iter().map(|question| question.title(&project.workspace));
    let titles: Vec<_> =
        titles.chain(earlier::open_notes(project).iter().map(|_| "a file that was set aside".to_owned())).collect();
    Ok((!titles.is_empty())
        .then(|| format!("still waiting for `yolo review`: {}", describe::some_of(titles.into_iter()))))
}

/// A line for each thing that this session has left waiting.
pub fn waiting_lines(project: &Project, sandbox: &str) -> Result<Vec<String>> {
    let mut all = questions(&Held::load(project)?);
    all.retain(|question| question.offers.iter().any(|offer| offer.sandbox == sandbox));
    let line = |it: &Question| {
        format!(
            "waiting for `yolo review`: {}. {}",
            it.title(&project.workspace),
            describe::reason(&it.offers[0].reason)
        )
    };
    let more =
        all.len().checked_sub(5).filter(|more| *more > 0).map(|more| format!("and {more} more for `yolo review`"));
    Ok(all.iter().take(5).map(line).chain(more).collect())
}

/// Goes through the questions of one `sandbox`, or else all. Returns how many there were.
pub fn review(
    host: &Host,
    project: &Project,
    masker: &Masker,
    sandbox: Option<&str>,
    is_selected: &dyn Fn(&Location) -> bool,
    answer: Answer,
) -> Result<usize> {
    let held = Held::load(project)?;
    let mut all = questions(&held);
    for note in earlier::open_notes(project).into_iter().filter(|_| sandbox.is_none()) {
        match earlier::set_aside(host, project, &note) {
            Ok((offer, bytes)) => all.push(Question { offers: vec![offer], set_aside: Some((note, bytes)) }),
            Err(error) => say(&format!("{error:#}")),
        }
    }
    all.retain(|it| {
        it.offers.iter().any(|offer| sandbox.is_none_or(|name| offer.sandbox == name))
            && it.locations().any(|it| is_selected(&it))
    });

    // A yes that is given unseen lands no file that it has not named.
    for question in all.iter().filter(|_| answer == Answer::Yes) {
        let (mut files, title) = (question.locations(), question.title(&project.workspace));
        ensure!(
            files.all(|file| file.path.is_top() || is_selected(&file)),
            "these wait together, so name them all: {title}"
        );
    }

    let mut terminal = Terminal::if_attended().filter(|_| answer == Answer::Ask);
    let (mut is_all, mut failures) = (answer == Answer::Yes, 0);
    for question in &mut all {
        let text = |question: &Question| show::text(question, &held, project, masker);
        let letter = match &mut terminal {
            _ if is_all => 'y',
            _ if answer == Answer::No => 'n',
            Some(terminal) => {
                question.look_at_host(&project.workspace);
                terminal.show(&text(question))?;
                terminal.ask("Keep this change? [y]es, [N]o, [a]ll, [q]uit:")?
            }
            None => {
                print(&text(question))?;
                continue;
            }
        };
        is_all |= letter == 'a';
        match letter {
            'q' => break,
            'n' => decline(question, project)?,
            _ => match accept(question, project, masker) {
                Ok(()) => say(&format!("kept {}", question.title(&project.workspace))),
                Err(error) => {
                    say(&format!("{error:#}"));
                    failures += 1;
                }
            },
        }
    }
    if terminal.is_none() && answer == Answer::Ask && !all.is_empty() {
        say("there is no terminal to ask on. To answer: yolo review --yes [PATH...], or --no");
    }
    ensure!(
        failures == 0 || sandbox.is_some(),
        "{} could not be kept, and still wait",
        describe::count(failures, "change")
    );
    Ok(all.len())
}

//! The board, its keys and its drawing together, with no terminal and no sandbox.

use super::{
    board::{Board, SETTLE},
    draw,
    keys::{self, Action, Task, Visit},
    model::{Counts, Phase, Sandbox},
};
use ratatui::{
    Terminal,
    backend::TestBackend,
    crossterm::event::{KeyCode, KeyEvent, KeyModifiers},
};
use std::time::{Duration, Instant};
use yolo_policy::{Change, List, Refusal};
use yolo_protocol::{
    refusals::{Refusals, RefusedHost},
    status::{Activity, State, Status},
};

/// The host's clock. The sandboxes' is far from it.
const CLOCK: u64 = 1_000_000;
const SANDBOX_CLOCK: u64 = 5000;

fn refused(name: &str) -> RefusedHost {
    let refusal = Refusal::offer("not on the allowlist", name.parse().unwrap());
    let offer = refusal.entry.as_deref().cloned();
    RefusedHost { name: name.into(), is_limit: false, count: 1, reasons: vec![refusal], waits_since: None, offer }
}

fn waiting(name: &str) -> RefusedHost {
    RefusedHost { waits_since: Some(SANDBOX_CLOCK - 10), ..refused(name) }
}

fn flood() -> Vec<RefusedHost> {
    (0..60).map(|number| waiting(&format!("h{number}.example"))).collect()
}

fn saying(name: &str, message: &str, hosts: &[RefusedHost]) -> Sandbox {
    let status = Status {
        now: SANDBOX_CLOCK,
        activity: Activity {
            state: State::Working,
            since: SANDBOX_CLOCK - 130,
            message: message.into(),
            ..Activity::default()
        },
        memory_bytes: Some(1500 << 20),
        refusals: Refusals { hosts: hosts.into(), left_out: 0 },
    };
    Sandbox {
        name: name.into(),
        project: "shop".into(),
        branch: Some(name.into()),
        place: "/src/shop".into(),
        phase: Phase::Running { status, received: CLOCK },
        counts: Counts { files: Some(3), unpushed: Some(2), waiting: 0 },
    }
}

fn sandbox(name: &str, hosts: &[RefusedHost]) -> Sandbox {
    saying(name, "Running the tests.", hosts)
}

fn tell(sandbox: &str, list: List, entry: &str) -> Option<Action> {
    Some(Action::InBackground(sandbox.into(), Task::Tell(Change { list, entry: entry.parse().unwrap() })))
}

/// Goes through the same steps as `run`.
struct Window {
    board: Board,
    sandboxes: Vec<Sandbox>,
    size: (u16, u16),
    now: Instant,
}

impl Window {
    /// Its lines have settled.
    fn with(sandboxes: &[Sandbox]) -> Self {
        let mut window = Self { board: Board::default(), sandboxes: Vec::new(), size: (80, 24), now: Instant::now() };
        window.change(sandboxes);
        window.now += SETTLE;
        window
    }

    fn change(&mut self, sandboxes: &[Sandbox]) {
        self.sandboxes = sandboxes.into();
        self.rows();
    }

    fn rows(&mut self) -> Vec<String> {
        self.board.update(self.sandboxes.clone(), self.now);
        let mut terminal = Terminal::new(TestBackend::new(self.size.0, self.size.1)).unwrap();
        let frame = terminal.draw(|frame| draw::all(frame, &mut self.board, CLOCK, self.now)).unwrap();
        let rows = frame.buffer.content.chunks(self.size.0.max(1).into());
        rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned()).collect()
    }

    #[track_caller]
    fn expect(&mut self, text: &str) {
        let screen = self.rows().join("\n");
        assert!(screen.contains(text), "{text:?} is not in:\n{screen}");
    }

    /// The number of the cursor's row, and the first two words there.
    fn cursor(&mut self) -> (usize, String) {
        let (number, row) = self.rows().into_iter().enumerate().find(|(_, row)| row.starts_with('>')).unwrap();
        (number, Vec::from_iter(row.split_whitespace().skip(1).take(2)).join(" "))
    }

    /// Returns the last key's action.
    fn press(&mut self, keys: &str) -> Option<Action> {
        let mut action = None;
        for key in keys.chars() {
            self.rows();
            let code = if key == '\t' { KeyCode::Tab } else { KeyCode::Char(key) };
            action = keys::press(&mut self.board, code.into(), self.now);
        }
        action
    }
}

#[test]
fn ten_sandboxes_fit_at_80_by_24_and_their_refusals_scroll() {
    let one = |number| sandbox(&format!("b{number}"), &[refused(&format!("h{number}.example"))]);
    let mut window = Window::with(&Vec::from_iter((0..10).map(one)));
    window.expect("  shop       b9          working 2m       3        2 1.5G Running the tests.\n ↓REFUSED HOST");
    window.press(&"j".repeat(30));
    assert_eq!(window.cursor(), (16, "h9.example shop/b9".into()));
    window.expect("↑ REFUSED HOST");
}

#[test]
fn each_answer_is_for_the_cursors_host_in_its_own_sandbox() {
    let mut window = Window::with(&[sandbox("one", &[refused("a.example")]), sandbox("two", &[waiting("b.example")])]);
    assert_eq!(window.press("y"), None);
    assert_eq!(window.press("\ty"), tell("two", List::Allow, "b.example"));
    window.expect("waits 50s");
    assert_eq!(window.press("r"), tell("two", List::ReadOnly, "b.example"));
    assert_eq!(window.press("jn"), tell("one", List::Deny, "a.example"));
    let save = Task::AllowAndSave("a.example".parse().unwrap());
    assert_eq!(window.press("s"), Some(Action::InBackground("one".into(), save)));
}

#[test]
fn host_with_no_offer_takes_no_answer() {
    let mut window = Window::with(&[sandbox("one", &[RefusedHost { offer: None, ..waiting("a.example") }])]);
    for keys in ["\ty", "r", "s", "n"] {
        assert_eq!(window.press(keys), None, "{keys}");
    }
    window.expect("can't be answered here");
}

#[test]
fn nothing_that_happens_moves_the_host_under_the_cursor() {
    let own = [waiting("above.example"), refused("mine.example")];
    let mut window = Window::with(&[sandbox("one", &own)]);
    window.press("\tj");
    let cursor = window.cursor();
    assert_eq!(cursor.1, "mine.example shop/one");
    let many: Vec<_> = (0..12).map(|number| sandbox(&format!("new{number}"), &flood()[..2])).collect();
    for sandboxes in [
        vec![sandbox("one", &[flood(), own.to_vec()].concat())],
        [many, vec![sandbox("one", &own)]].concat(),
        vec![sandbox("one", &[refused("above.example"), waiting("mine.example")])],
        vec![sandbox("one", &own[1..])],
    ] {
        window.change(&sandboxes);
        assert_eq!(window.cursor(), cursor);
        assert_eq!(window.press("y"), tell("one", List::Allow, "mine.example"));
    }
}

#[test]
fn host_that_is_gone_keeps_its_line_and_takes_no_answer() {
    let mut window = Window::with(&[sandbox("one", &flood())]);
    window.press("\tjjjjjjjj");
    let cursor = window.cursor();
    for sandboxes in [vec![sandbox("one", &[waiting("other.example")])], vec![sandbox("two", &flood())], vec![]] {
        window.change(&sandboxes);
        window.now += SETTLE;
        assert_eq!(window.cursor(), cursor);
        assert_eq!(window.press("y"), None);
    }
    window.press(&"k".repeat(9));
    window.change(&[sandbox("one", &[])]);
    window.press("k");
    window.rows();
    assert_eq!(window.board.hosts.len(), 0);
}

#[test]
fn line_that_has_just_taken_anothers_place_takes_no_answer() {
    let mut window = Window::with(&[sandbox("one", &[refused("meant.example")])]);
    window.change(&[sandbox("one", &[refused("meant.example"), waiting("slipped.example")])]);
    assert_eq!(window.press("jy"), None);
    window.expect("only just come");
    window.now += SETTLE;
    assert_eq!(window.press("y"), tell("one", List::Allow, "slipped.example"));
}

#[test]
fn reply_of_the_terminals_presses_no_key() {
    let mut window = Window::with(&[sandbox("one", &[waiting("a.example")])]);
    window.press("\t");
    keys::press(&mut window.board, KeyEvent::new(KeyCode::Char(']'), KeyModifiers::ALT), window.now);
    for key in "11;rgb:adad xy s".chars() {
        window.now += SETTLE / 10;
        assert_eq!(window.press(&key.to_string()), None, "{key}");
    }
    window.now += SETTLE;
    assert_eq!(window.press("y"), tell("one", List::Allow, "a.example"));
}

#[test]
fn line_that_draws_tab_by_beginning_to_wait_takes_no_answer_at_once() {
    let mut window = Window::with(&[sandbox("one", &[refused("slipped.example")])]);
    window.change(&[sandbox("one", &[waiting("slipped.example")])]);
    assert_eq!(window.press("\ty"), None);
}

#[test]
fn stop_takes_a_yes_and_never_hits_a_sandbox_that_came_in_its_place() {
    let mut window = Window::with(&[sandbox("one", &[waiting("a.example")]), sandbox("two", &[])]);
    assert_eq!(window.press("xn"), None);
    assert_eq!(window.press("\tx"), None);
    window.expect("Stop shop/one?");
    window.now += SETTLE;
    assert_eq!(window.press("y"), Some(Action::InBackground("one".into(), Task::Stop)));
    assert_eq!(window.press("y"), None);
    window.press("\t");
    window.change(&[sandbox("two", &[])]);
    assert_eq!(window.press("xy"), None);
    assert_eq!(window.cursor(), (1, "shop one".into()));
}

#[test]
fn longest_name_is_shown_whole_or_else_takes_no_answer() {
    let name = format!("{0}.{0}.{0}.{1}.example:8080", "a".repeat(63), "b".repeat(53));
    let mut window = Window::with(&[sandbox("one", &[waiting(&name)])]);
    assert_eq!(window.press("\ty"), tell("one", List::Allow, &name));
    assert!(window.rows().concat().contains(&name));
    window.expect("bbb.example:8080 shop/one");
    window.size = (40, 24);
    assert_eq!(window.press("y"), None);
}

#[test]
fn look_alike_name_is_punycode_and_an_agents_text_is_harmless() {
    let message = "\x1b]0;title\x07\u{202e}x\ry";
    let mut window = Window::with(&[saying("one", message, &[refused("аpple.example")])]);
    window.expect("xn--pple-43d.example");
    window.expect(r"\u{1b}]0;title\u{7}\u{202e}x\ry");
}

#[test]
fn session_says_where_it_runs_and_a_branch_is_attached() {
    let mut window = Window::with(&[Sandbox { branch: None, ..sandbox("one", &[]) }, sandbox("two", &[])]);
    assert_eq!(window.press("a"), None);
    window.expect("It runs in its own terminal, in /src/shop");
    assert_eq!(window.press("ja"), Some(Action::OnTerminal("two".into(), Visit::Attach)));
}

#[test]
fn no_size_is_too_small() {
    for sandboxes in [vec![], vec![saying("one", &"long 語 ".repeat(50), &flood()[..3])]] {
        let mut window = Window::with(&sandboxes);
        for size in [0, 1, 2, 39].into_iter().flat_map(|width| [0, 1, 2, 4, 7].map(|height| (width, height))) {
            window.size = size;
            window.press("\tx");
            assert_eq!(window.rows().len(), usize::from(size.1 * size.0.min(1)));
        }
    }
}

#[test]
fn it_wakes_only_when_a_shown_duration_changes() {
    let sleep = |sandbox: Sandbox| {
        let window = Window::with(&[sandbox]);
        window.board.time_until_it_looks_different(Duration::from_secs(CLOCK), window.now)
    };
    assert_eq!(sleep(sandbox("one", &[refused("a.example")])), Duration::from_secs(50));
    assert_eq!(sleep(sandbox("one", &[waiting("a.example")])), Duration::from_secs(1));
    assert_eq!(sleep(Sandbox { phase: Phase::Stopped, ..sandbox("one", &[]) }), Duration::MAX);
}

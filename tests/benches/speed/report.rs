//! The results, as the tables and the chart of `docs/internals/performance.md`.

use std::{fs, ops::Range, path::Path};

const TIME: &str = " × the time";
const SPEED: &str = " × the speed";

pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

#[derive(Default)]
pub struct Report {
    /// Each table is stored under the name in the comment that marks its place in the page.
    tables: Vec<(&'static str, String)>,
    verdicts: Vec<String>,
}

impl Report {
    /// The cells of `head` and of each row are separated by ` | `.
    pub fn table(&mut self, name: &'static str, head: &str, rows: impl IntoIterator<Item = String>) {
        let rows: String = rows.into_iter().map(|row| format!("| {row} |\n")).collect();
        let table = format!("| {head} |\n{}|\n{rows}", "|---".repeat(head.split(" | ").count()));
        println!("{table}");
        self.tables.push((name, table));
    }

    /// `ratio` is yolo's figure over its peer's: a time where the target is `AtMost`, and otherwise a speed.
    pub fn compare(&mut self, work: &str, ratio: f64, target: Target) {
        self.judge(work, ratio, if matches!(target, Target::AtMost(_)) { TIME } else { SPEED }, target);
    }

    pub fn judge(&mut self, work: &str, figure: f64, unit: &str, target: Target) {
        let (words, limit, holds) = match target {
            Target::AtMost(most) => ("at most", most, figure <= most),
            Target::AtLeast(least) => ("at least", least, figure >= least),
        };
        let digits = if limit == 0.0 || figure >= 10.0 { 0 } else { 2 };
        let verdict = if holds { "Yes" } else { "**No**" };
        self.verdicts.push(format!("| {work} | {figure:.digits$}{unit} | {words} {limit} | {verdict} |\n"));
    }

    /// Replaces this report's tables in the page, and its rows among the targets.
    pub fn write(mut self) {
        println!("{}", self.verdicts.concat());
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/internals/performance.md");
        let mut page = fs::read_to_string(&path).unwrap();
        let mut targets: Vec<_> = page[place_of("targets", &page)].split_inclusive('\n').map(str::to_owned).collect();
        for verdict in self.verdicts {
            match targets.iter().position(|row| row.split('|').nth(1) == verdict.split('|').nth(1)) {
                Some(place) => targets[place] = verdict,
                None => targets.push(verdict),
            }
        }
        self.tables.push(("targets", targets.concat()));
        for (name, table) in &self.tables {
            page.replace_range(place_of(name, &page), table);
        }
        let bars: Vec<_> = targets.iter().filter_map(|row| Bar::of(row)).collect();
        fs::write(&path, page).and_then(|()| fs::write(path.with_extension("svg"), chart(&bars))).unwrap();
    }
}

/// Where the table is that follows the comment with this name.
fn place_of(name: &str, page: &str) -> Range<usize> {
    let mark = format!("<!-- {name} -->\n");
    let start = page.find(&mark).unwrap_or_else(|| panic!("the page has no {mark}")) + mark.len();
    start
        ..start
            + page[start..].split_inclusive('\n').take_while(|line| line.starts_with('|')).map(str::len).sum::<usize>()
}

struct Bar {
    work: String,
    /// yolo's speed as a multiple of its peer's, and the target on the same scale.
    speed: f64,
    wanted: f64,
}

impl Bar {
    /// There is one for each row of the targets that compares yolo with a peer.
    fn of(row: &str) -> Option<Self> {
        let [work, measured, target, _] = row.strip_prefix("| ")?.split(" | ").collect::<Vec<_>>()[..] else {
            return None;
        };
        let ratio = measured.strip_suffix(TIME).or(measured.strip_suffix(SPEED))?;
        let as_speed =
            |text: &str| text.parse().ok().map(|it: f64| if measured.ends_with(TIME) { 1.0 / it } else { it });
        let bar = Self {
            work: work.replace('`', ""),
            speed: as_speed(ratio)?,
            wanted: as_speed(target.rsplit(' ').next()?)?,
        };
        // A peer that is many times slower would flatten the other bars.
        (bar.wanted <= 2.0).then_some(bar)
    }
}

fn chart(bars: &[Bar]) -> String {
    const LEFT: f64 = 500.0;
    let scale = 330.0 / bars.iter().map(|bar| bar.speed.max(bar.wanted)).fold(1.0, f64::max);
    let (bottom, even) = (40 + 26 * bars.len(), LEFT + scale);
    let bar = |(n, Bar { work, speed, wanted }): (usize, &Bar)| {
        let (top, width, tick) = (40 + 26 * n, speed * scale, LEFT + wanted * scale);
        let colour = if speed >= wanted { "#2b7bba" } else { "#e08214" };
        format!(
            "<text x='490' y='{line}' text-anchor='end'>{work}</text>\n\
             <rect x='{LEFT}' y='{top}' width='{width:.0}' height='18' fill='{colour}'/>\n\
             <path d='M{tick:.0} {}v24' stroke='black' stroke-width='2'/><text x='842' y='{line}'>{speed:.2}</text>\n",
            top - 3,
            line = top + 14
        )
    };
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='890' height='{}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='445' y='20' text-anchor='middle' font-weight='bold'>\
         Speed, with the peer's as 1. Longer is faster; the black tick is the target.</text>\n\
         <path d='M{even:.0} 32V{bottom}' stroke='grey' stroke-dasharray='3'/>\n{}</svg>\n",
        bottom + 8,
        bars.iter().enumerate().map(bar).collect::<String>()
    )
}

//! Which of the sandbox's user or group ids the containers get.

use crate::user::RESERVED_IDS;
use anyhow::{Context, Result};
use std::ops::Range;

/// No image is known to use these. Without them, the rest fit in the 65,536 ids that a rootless engine has.
const LEFT_OUT: Range<u32> = 65000..65010;
/// Where the sandbox has all ids, the containers get those below this one, which systemd and `useradd` give to no one.
const END: u32 = 0x7001_0000;

/// The text for the namespace's `uid_map` or `gid_map`, given the sandbox's own. Its root is the `agent`. Its other ids are the
/// sandbox's highest, but for root's, the agent's and the guards'.
pub fn map(own_map: &str, agent: u32) -> Result<String> {
    let mut ranges = Vec::new();
    for line in own_map.lines() {
        let numbers = line.split_whitespace().map(str::parse).collect::<Result<Vec<u32>, _>>()?;
        ranges.push(numbers[0]..numbers[0].saturating_add(numbers[2]).min(END));
    }
    ranges.sort_by_key(|range| range.start);
    let mut free =
        ranges.iter().cloned().flatten().rev().filter(|id| ![0, agent].contains(id) && !RESERVED_IDS.contains(id));

    // Each line is the first id inside, the first outside, and a count. It must lie within one line of the sandbox's.
    let mut lines = vec![[0, agent, 1]];
    for inside in (1..=65535).rev().filter(|id| !LEFT_OUT.contains(id)) {
        let outside = free.next().context("it has fewer than 65,536 ids; see /etc/subuid and /etc/subgid")?;
        let ends_a_range = ranges.iter().any(|range| range.end == outside + 1);
        match lines.last_mut() {
            Some(line) if line[..2] == [inside + 1, outside + 1] && !ends_a_range => {
                *line = [inside, outside, line[2] + 1]
            }
            _ => lines.push([inside, outside, 1]),
        }
    }
    Ok(lines.iter().map(|[inside, outside, count]| format!("{inside} {outside} {count}\n")).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn containers_get_no_id_of_roots_or_a_guards_and_none_of_the_hosts_users() {
        assert_eq!(map("0 0 4294967295", 501).unwrap(), "0 501 1\n65010 1879113202 526\n1 1879048203 64999\n");
        let rootless = "0 1 1000\n1000 0 1\n1001 1001 64536\n";
        let expected = "0 1000 1\n65010 65011 526\n64994 65005 6\n994 1001 64000\n1 7 993\n";
        assert_eq!(map(rootless, 1000).unwrap(), expected);
        assert_eq!(map("0 1000 1\n1 100000 40000\n40001 500000 40000", 1).unwrap().lines().count(), 5);
        assert!(map("0 1000 1\n1 100000 2000", 1000).is_err());
    }
}

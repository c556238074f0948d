//! Control messages, one to a line, and the other messages that enter or leave the sandbox.
#![no_main]

use yolo_policy::{Change, Layer, List, Policy};
use yolo_protocol::{Event, link::process::Frame, ssh_agent};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = (ssh_agent::read_message(&mut &*bytes), Frame::read(bytes));
    let _ = serde_json::from_slice::<Event>(bytes);
    let mut policy = Policy::new(vec![Layer::from_list("start", "* a.example *.b.example:22").expect("it is a list")]);
    for line in bytes.split(|&byte| byte == b'\n').take(20) {
        let Ok(change) = serde_json::from_slice::<Change>(line) else { continue };
        let Ok(changed) = change.apply(&policy) else { continue };
        if let Ok((_, is_open)) = changed.explain_entry(&change.entry) {
            assert_eq!(is_open, change.list != List::Deny);
        }
        // Send the policy through JSON, as PID 1 does for the guards.
        let sent = serde_json::to_vec(&changed.layers).expect("layers are JSON");
        policy = Policy::new(serde_json::from_slice(&sent).expect("the guards can read what PID 1 sends"));
    }
});

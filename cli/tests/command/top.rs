use std::io::Write;

use test_support::eventually;

use crate::*;

/// A shell in a terminal of its own.
struct Terminal(tempfile::TempDir);

impl Terminal {
    fn open() -> Terminal {
        let terminal = Terminal(tempfile::tempdir().unwrap());
        terminal.tmux(&["new-session", "-d", "-x", "120", "-y", "30", "sh"]).assert_success();
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> Outcome {
        let mut tmux = Command::new("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.path().join("socket"));
        test_support::run(tmux.args(arguments))
    }

    fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat()).assert_success();
    }

    #[track_caller]
    fn wait_for(&self, text: &str) -> String {
        let mut screen = String::new();
        eventually(text, || {
            screen = self.tmux(&["capture-pane", "-p", "-J"]).stdout;
            screen.contains(text)
        });
        screen
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn without_a_terminal_it_prints_once() {
    let subject = Subject::attachable();
    let view = output_of(&["top", &subject.pid]);
    let first_wait = view.split_once("SPAWNED AT\n").unwrap().1.trim_start();
    assert!(
        first_wait.starts_with(&format!("{WAITERS} ")) && first_wait.contains("mutex"),
        "{view}"
    );
}

#[test]
#[ignore = "needs tmux"]
fn it_follows_a_process_in_a_terminal() {
    let mut subject = Subject::start(&[("VSTD_ATTACH", "1"), ("VSTD_THREADS", "virtual")]);
    let terminal = Terminal::open();
    let command =
        format!("{} top -n 0.1 {}; echo status $?", env!("CARGO_BIN_EXE_vstd"), subject.pid);
    terminal.press(&[&command, "Enter"]);
    terminal.wait_for(&format!("{WAITERS} parked"));
    terminal.wait_for("pinned (blocked)");
    terminal.wait_for(&format!("{HOSTILE_NAME:?}"));
    subject.child.stdin.as_mut().unwrap().write_all(b"xx").unwrap();
    terminal.wait_for(&format!("{} parked", WAITERS + 2));

    terminal.tmux(&["resize-window", "-x", "12", "-y", "2"]).assert_success();
    terminal.wait_for("threads:");
    terminal.tmux(&["resize-window", "-x", "120", "-y", "30"]).assert_success();
    terminal.wait_for("SPAWNED AT");
    terminal.press(&["q"]);
    assert!(!terminal.wait_for("status 0").contains("SPAWNED AT"));

    terminal.press(&[&command, "Enter"]);
    terminal.wait_for("SPAWNED AT");
    drop(subject);
    assert!(terminal.wait_for("status 1").contains("lost process"));
}

use std::fs;
use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;

use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::Value;
use test_support::{DEADLINE, eventually};

use crate::*;

impl Subject {
    fn connect(&self) -> UnixStream {
        let table = fs::read("/proc/net/unix").unwrap();
        let table = String::from_utf8_lossy(&table);
        let prefix = format!("@vstd-attach-{}-", self.pid);
        let name = table.split_whitespace().find(|word| word.starts_with(&prefix)).unwrap();
        let address = SocketAddr::from_abstract_name(&name[1..]).unwrap();
        let stream = UnixStream::connect_addr(&address).unwrap();
        stream.set_read_timeout(Some(DEADLINE / 2)).unwrap();
        stream
    }
}

#[test]
fn a_dump_comes_as_text_or_json() {
    let subject = Subject::attachable();
    let text = output_of(&["dump", &subject.pid]);
    assert!(
        text.contains("threads parked in mutex") && text.contains("wait_for_the_lock"),
        "{text}"
    );
    assert!(text.contains(&format!("{HOSTILE_NAME:?}")), "{text}");
    assert_eq!(output_of(&["dump", &subject.pid, "--full"]).matches(": mutex 0x").count(), WAITERS);

    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    assert_eq!(output_of(&["dump", &subject.pid, "--format", "json", "-o", path]), "");
    let json: Value = serde_json::from_reader(file.reopen().unwrap()).unwrap();
    let threads = json["threads"].as_array().unwrap();
    assert_eq!(threads.iter().filter(|it| it["wait"]["kind"] == "mutex").count(), WAITERS);
    assert!(threads.iter().any(|thread| thread["name"] == HOSTILE_NAME));
    assert_fails(&["dump", &subject.pid, "-o", "/dev/null/dump"], "cannot write");
}

#[test]
fn a_process_that_cannot_answer_gets_advice() {
    let subject = Subject::start(&[("VSTD_ATTACH", "0")]);
    for command in ["dump", "top", "profile"] {
        assert_fails(&[command, &subject.pid], "unless it has VSTD_ATTACH=0");
        assert_fails(&[command, "2000000000"], "there is no process 2000000000");
    }
    let tasks = fs::read_dir(format!("/proc/{}/task", subject.pid)).unwrap();
    let mut tasks = tasks.map(|task| task.unwrap().file_name().into_string().unwrap());
    let task = tasks.find(|task| *task != subject.pid).unwrap();
    assert_fails(&["dump", &task], &format!("a thread of process {}", subject.pid));

    kill_process(Pid::from_child(&subject.child), Signal::STOP).unwrap();
    eventually("it has stopped", || vstd(&["dump", &subject.pid]).stderr.contains("kill -CONT"));
}

#[test]
fn a_socket_of_another_process_is_not_believed() {
    let subjects = [Subject::start(&[("VSTD_ATTACH", "0")]), Subject::attachable()];
    let _impostors = subjects.each_ref().map(|subject| {
        let name = format!("vstd-attach-{}-0", subject.pid);
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap()
    });
    assert_fails(&["dump", &subjects[0].pid], &format!("belongs to process {}", process::id()));
    assert!(output_of(&["dump", &subjects[1].pid]).contains("wait_for_the_lock"));
}

#[test]
#[ignore = "needs root"]
fn another_user_is_refused() {
    const NOBODY: u32 = 65534;
    assert!(geteuid().is_root(), "only root can run a command as another user");
    let subject = Subject::attachable();
    let (_folder, [copy]) = copies_for_all([env!("CARGO_BIN_EXE_vstd").into()]);
    let outcome = test_support::run(Command::new(copy).args(["dump", &subject.pid]).uid(NOBODY));
    assert!(
        outcome.stderr.contains("own user and root") && outcome.stdout.is_empty(),
        "{outcome:?}"
    );
}

/// `program` in the new namespaces that `options` name.
fn unshared(options: &[&str], program: &Command) -> Command {
    let mut command = Command::new("unshare");
    command.args(options).arg(program.get_program()).args(program.get_args());
    command
}

#[test]
#[ignore = "needs user namespaces"]
fn a_user_whom_the_process_cannot_tell_from_strangers_is_refused() {
    let overflow = fs::read_to_string("/proc/sys/kernel/overflowuid").unwrap();
    let as_overflow = format!("--map-user={}", overflow.trim());
    for (option, is_known) in [("--user", false), (&as_overflow, false), ("--map-user=7", true)] {
        let command = unshared(&[option], &test_support::this_test_again());
        let subject = Subject::start_as(command, &[("VSTD_ATTACH", "1")]);
        if is_known {
            assert!(output_of(&["dump", &subject.pid]).contains("wait_for_the_lock"));
        } else {
            assert_fails(&["dump", &subject.pid], "user namespace");
        }
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_listener_that_has_no_id_in_our_namespace_is_not_believed() {
    let subject = Subject::attachable();
    let mut dump = Command::new(env!("CARGO_BIN_EXE_vstd"));
    let options = ["--map-root-user", "--pid", "--fork"];
    let outcome = test_support::run(&mut unshared(&options, dump.args(["dump", &subject.pid])));
    assert!(outcome.stderr.contains("PID namespace") && outcome.stdout.is_empty(), "{outcome:?}");
}

#[test]
fn slow_and_rude_clients_stall_nothing() {
    let mut subject = Subject::attachable();
    let mut answer = String::new();
    let mut babbler = subject.connect();
    babbler.write_all(b"\xff\0\x1b[2J\n").unwrap();
    babbler.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("error unknown request"), "{answer}");
    let _ = subject.connect().write_all(&[b'x'; 10_000]);
    subject.connect().write_all(b"dump json\n").unwrap();

    let mut deaf = subject.connect();
    deaf.write_all(b"dump full\n").unwrap();
    let silent: Vec<_> = (0..20).map(|_| subject.connect()).collect();
    subject.child.stdin.as_mut().unwrap().write_all(b"x").unwrap();
    let more = format!("and {} more", WAITERS + 1 - 8);
    eventually("it has gone on, and answers", || {
        vstd(&["dump", &subject.pid]).stdout.contains(&more)
    });
    for mut client in silent {
        client.read_to_end(&mut Vec::new()).expect("it is turned away");
    }
}

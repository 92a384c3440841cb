use super::lib::sync::mpsc::{self, TryRecvError};
use super::lib::sync::{Arc, Mutex};
use super::lib::thread;
use super::*;

/// Expands `$body` for an unbounded channel, and for bounded ones of each of `$bounds`.
macro_rules! each_flavour {
    ($bounds:expr, |$sender:ident, $receiver:ident| $body:block) => {
        let ($sender, $receiver) = mpsc::channel();
        $body
        for bound in $bounds {
            let ($sender, $receiver) = mpsc::sync_channel(bound);
            $body
        }
    };
}

pub fn each_senders_order_is_kept(t: &Trial) {
    each_flavour!([0, 1, 7], |sender, receiver| {
        let send = |index| (0..70).try_for_each(|number| sender.send((index, number)));
        let receive = || {
            let mut received = [const { Vec::new() }; 3];
            receiver
                .iter()
                .take(210)
                .for_each(|(index, number): (usize, u8)| received[index].push(number));
            received
        };
        t.see(t.crowd(3, send, receive));
    });
}

pub fn messages_outlive_their_senders(t: &Trial) {
    each_flavour!([3], |sender, receiver| {
        t.elsewhere(move || (1..=3).for_each(|number| sender.clone().send(number).unwrap()));
        t.see((receiver.try_recv(), receiver.recv_timeout(Duration::ZERO), receiver.recv()));
        t.see((receiver.try_recv(), receiver.recv_timeout(Duration::ZERO), receiver.recv()));
    });
}

pub fn the_last_sender_wakes_the_receiver(t: &Trial) {
    each_flavour!([0, 1], |sender, receiver| {
        drop(sender.clone());
        t.see(receiver.try_recv());
        t.see(lasts(|| receiver.recv_timeout(MOMENT)));
        t.see(t.both(
            || soon(|| unwind_with(|| sender)),
            || receiver.into_iter().collect::<Vec<u8>>(),
        ));
    });
}

pub fn blocked_senders_get_their_messages_back(t: &Trial) {
    for bound in [0, 2] {
        let (sender, receiver) = mpsc::sync_channel(bound);
        t.see([7, 8, 9].map(|number| sender.try_send(number)));
        let send = |index| sender.send(index).map_err(|error| error.0);
        t.see(t.crowd(3, send, || soon(|| drop(receiver))));
        t.see(sender.try_send(1).map_err(|error| (error.to_string(), error)));
    }
}

pub fn a_rendezvous_meets_a_waiting_partner(t: &Trial) {
    let (sender, receiver) = mpsc::sync_channel(0);
    let offer = || {
        while sender.try_send(1).is_err() {
            thread::sleep(MOMENT / 10);
        }
    };
    t.see(t.both(offer, || receiver.recv()));
    let poll = || loop {
        match receiver.try_recv() {
            Err(TryRecvError::Empty) => thread::sleep(MOMENT / 10),
            other => break other,
        }
    };
    t.see(t.both(|| sender.send(2), poll));
}

pub fn a_send_waits_for_room(t: &Trial) {
    for bound in [0, 1] {
        let (sender, receiver) = mpsc::sync_channel(bound);
        let sent = Mutex::new(0);
        let send = || {
            (0..=bound).for_each(|n| *sent.lock().unwrap() = sender.send(n).map_or(0, |()| n + 1))
        };
        let receive = || (soon(|| *sent.lock().unwrap() <= bound), receiver.recv());
        t.see(t.both(send, receive));
    }
}

pub fn dropping_the_receiver_drops_queued_messages_in_order(t: &Trial) {
    each_flavour!([40], |sender, receiver| {
        let dropped = Arc::new(Mutex::new(Vec::new()));
        for number in 0..40 {
            let dropped = dropped.clone();
            sender.send(OnDrop(move || dropped.lock().unwrap().push(number))).unwrap();
        }
        drop(receiver.recv());
        drop(receiver);
        t.see(&dropped);
    });
}

pub fn a_message_may_use_its_channel_as_it_drops(t: &Trial) {
    each_flavour!([2], |sender, receiver| {
        let (own, (report, reports)) = (sender.clone(), mpsc::channel());
        let resend = move || soon(|| report.send(own.send(None).is_err()).unwrap());
        sender.send(Some(Box::new(OnDrop(resend)) as Box<dyn Send>)).unwrap();
        drop(receiver);
        t.see(reports.try_recv());
    });
}

pub fn a_timeout_that_races_a_send_loses_nothing(t: &Trial) {
    const TICK: Duration = Duration::from_micros(50);
    each_flavour!([0, 1], |sender, receiver| {
        let send = move || {
            for number in 0..20 {
                thread::sleep(TICK);
                sender.send(number).unwrap();
            }
        };
        let attempts = std::iter::repeat_with(|| receiver.recv_timeout(TICK));
        t.see(t.both(send, || attempts.flatten().take(20).collect::<Vec<_>>()));
    });
}

pub fn workers_share_a_receiver_behind_a_mutex(t: &Trial) {
    let (sender, receiver) = mpsc::channel();
    let receiver = Mutex::new(receiver);
    let work = |_| std::iter::from_fn(|| receiver.lock().unwrap().recv().ok()).sum::<u32>();
    let (sums, ()) = t.crowd(4, work, move || (1..=100).for_each(|n| sender.send(n).unwrap()));
    t.see(sums.iter().sum::<u32>());
}

pub fn messages_may_be_empty(t: &Trial) {
    each_flavour!([100], |sender, receiver| {
        (0..100).for_each(|_| sender.send(()).unwrap());
        t.see((receiver.try_iter().count(), receiver.try_iter().size_hint()));
    });
}

pub fn debug_text(t: &Trial) {
    each_flavour!([0], |sender, receiver| {
        t.see((&sender, &receiver, receiver.iter(), receiver.try_iter()));
        t.see(receiver.into_iter());
        t.see(sender.send(1).map_err(|error| (error.to_string(), error)));
    });
}

compare!(channel:
    each_senders_order_is_kept,
    messages_outlive_their_senders,
    the_last_sender_wakes_the_receiver,
    blocked_senders_get_their_messages_back,
    a_rendezvous_meets_a_waiting_partner,
    a_send_waits_for_room,
    dropping_the_receiver_drops_queued_messages_in_order,
    a_message_may_use_its_channel_as_it_drops,
    a_timeout_that_races_a_send_loses_nothing,
    workers_share_a_receiver_behind_a_mutex,
    messages_may_be_empty,
    debug_text,
);

//! The syntax of a select.

/// Waits for the first of several operations, and runs that one's arm.
///
/// | Arm | Ready once |
/// |---|---|
/// | `recv(receiver) -> result => …` | there is a message, or all senders are gone |
/// | `send(sender, message) -> result => …` | there is room, or the receiver is gone |
/// | `readable(source) => …` | a read or an accept would not wait. For any `AsFd`, on Linux |
/// | `writable(sink) => …` | a write would take some bytes, or fail. Likewise |
/// | `default(timeout) => …` | no other has been for that long |
/// | `default => …` | no other is |
///
/// Exactly one arm happens, chosen at random among those that are ready. The operands are borrowed. A
/// `message` is evaluated only once its arm has been chosen. On a rendezvous channel the receiver waits meanwhile.
///
/// ```
/// use vstd::sync::mpsc;
/// use vstd::time::Duration;
///
/// let (orders, inbox) = mpsc::channel();
/// let (outbox, _unread) = mpsc::sync_channel(0);
/// orders.send("stop").unwrap();
///
/// let report = String::from("all is well");
/// vstd::select! {
///     recv(inbox) -> order => assert_eq!((order, report.len()), (Ok("stop"), 11)),
///     send(outbox, report) -> _ => unreachable!("nobody receives"),
///     default(Duration::from_secs(60)) => unreachable!("an order has come"),
/// }
/// ```
///
/// # Cancellation
/// A cancelled task that has to wait unwinds, as in [`Receiver::recv`](crate::sync::mpsc::Receiver), and no message
/// moves. Where it cannot unwind, the first arm happens, and its operation reports the cancellation.
#[macro_export]
macro_rules! select {
    ($($arms:tt)*) => {
        $crate::__select!(@head (0) [] [] $($arms)*)
    };
}

/// The state is the next arm's number, the arms so far, and the default arm.
#[doc(hidden)]
#[macro_export]
macro_rules! __select {
    (@head $number:tt $done:tt $default:tt recv($from:expr $(,)?) -> $result:pat => $($rest:tt)+) => {
        match &$from {
            from => $crate::__select!(@body $number $done $default
                ($crate::concurrent::Case::recv($number, from), selected, $result, selected.recv(from))
                $($rest)+),
        }
    };
    (@head $number:tt $done:tt $default:tt send($to:expr, $message:expr $(,)?) -> $result:pat => $($rest:tt)+) => {
        match &$to {
            to => $crate::__select!(@body $number $done $default (
                { use $crate::concurrent::Sending as _; to.case_in_select($number) },
                selected,
                $result,
                { use $crate::concurrent::Sending as _; to.send_in_select(selected, $message) }
            ) $($rest)+),
        }
    };
    (@head $number:tt $done:tt [] default $(())? => $($rest:tt)+) => {
        $crate::__select!(@body $number $done [] [$crate::concurrent::Patience::None] $($rest)+)
    };
    (@head $number:tt $done:tt [] default($timeout:expr $(,)?) => $($rest:tt)+) => {
        $crate::__select!(@body $number $done [] [$crate::concurrent::Patience::For($timeout)] $($rest)+)
    };
    (@head $number:tt $done:tt $default:tt default $($rest:tt)*) => {
        compile_error!("`select!` takes one `default => …` or `default(timeout) => …`")
    };
    (@head $number:tt $done:tt $default:tt readable($on:expr $(,)?) => $($rest:tt)+) => {
        $crate::__select!(@descriptor readable $on, $number $done $default $($rest)+)
    };
    (@head $number:tt $done:tt $default:tt writable($on:expr $(,)?) => $($rest:tt)+) => {
        $crate::__select!(@descriptor writable $on, $number $done $default $($rest)+)
    };
    (@head $number:tt [] []) => {
        compile_error!("`select!` needs an arm")
    };
    (@head $number:tt $done:tt []) => {
        $crate::__select!(@head $number $done [$crate::concurrent::Patience::Endless, unreachable!()])
    };
    (@head $count:tt [$(($number:expr, $case:expr, $selected:ident, $result:pat, $complete:expr, $body:expr))*]
        [$patience:expr, $otherwise:expr]
    ) => {{
        let chosen = $crate::concurrent::select_among(&mut [$($case),*], $patience);
        match chosen.as_ref().map($crate::concurrent::Selected::index) {
            $(Some(index) if index == $number => {
                let $result = { let $selected = chosen.unwrap(); $complete };
                $body
            })*
            _ => {
                drop(chosen);
                $otherwise
            }
        }
    }};
    (@head $number:tt $done:tt $default:tt $($rest:tt)+) => {
        compile_error!(concat!(
            "expected `recv(receiver) -> result =>`, `send(sender, message) -> result =>`, ",
            "`readable(source) =>`, `writable(sink) =>` or `default =>` at: ",
            stringify!($($rest)+),
        ))
    };

    (@descriptor $kind:ident $on:expr, $number:tt $done:tt $default:tt $($rest:tt)+) => {
        match &$on {
            on => $crate::__select!(@body $number $done $default
                ($crate::concurrent::Case::$kind($number, on), selected, (), drop(selected))
                $($rest)+),
        }
    };

    (@body $number:tt $done:tt $default:tt $head:tt $body:block, $($rest:tt)*) => {
        $crate::__select!(@add $number $done $default $head $body, $($rest)*)
    };
    (@body $number:tt $done:tt $default:tt $head:tt $body:block $($rest:tt)*) => {
        $crate::__select!(@add $number $done $default $head $body, $($rest)*)
    };
    (@body $number:tt $done:tt $default:tt $head:tt $body:expr $(, $($rest:tt)*)?) => {
        $crate::__select!(@add $number $done $default $head $body, $($($rest)*)?)
    };

    (@add $number:tt $done:tt [] [$patience:expr] $body:expr, $($rest:tt)*) => {
        $crate::__select!(@head $number $done [$patience, $body] $($rest)*)
    };
    (@add $number:tt [$($done:tt)*] $default:tt ($($head:tt)*) $body:expr, $($rest:tt)*) => {
        $crate::__select!(@head ($number + 1) [$($done)* ($number, $($head)*, $body)] $default $($rest)*)
    };
}

//! Ordinary code that leans on each way in which the compiler treats `std` specially.
//!
//! ```
//! let name = std::any::type_name::<std::sync::Mutex<u8>>();
//! assert!(name.starts_with("vstd::"), "{}", name);
//! ```
#![deny(warnings)]

use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Derived(pub u8);

impl fmt::Display for Derived {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "#{}", self.0)
    }
}

impl std::error::Error for Derived {}

#[cfg(test)]
mod tests {
    use std::any::type_name;
    use std::cell::Cell;
    use std::io::prelude::*;
    use std::os::unix::prelude::*;
    use std::{net, sync, thread};

    use super::Derived;

    #[test]
    fn every_path_leads_to_vstd() {
        extern crate std as renamed;
        for name in &[
            type_name::<thread::Builder>(),
            type_name::<::std::sync::Condvar>(),
            type_name::<renamed::net::TcpStream>(),
            type_name::<std::os::unix::net::UnixStream>(),
            type_name::<facade::sync::mpsc::Sender<u8>>(),
            type_name::<facade::os::unix::net::UnixListener>(),
        ] {
            assert!(name.starts_with("vstd::"), "{}", name);
        }
    }

    #[test]
    fn macros_work_bare_and_by_path() {
        use std::{format as imported, vec};
        assert_eq!(std::env!("CARGO_PKG_NAME"), env!("CARGO_PKG_NAME"));
        assert_eq!(
            std::env::var("CARGO_PKG_NAME").ok().as_deref(),
            std::option_env!("CARGO_PKG_NAME")
        );
        std::assert_eq!(imported!("{:?}", vec![1]), facade::format!("{:?}", std::vec![1]));
        std::assert!(std::matches!(std::line!(), 1..=999) && std::cfg!(test));
        assert_eq!(std::mem::offset_of!(Derived, 0), 0);
        std::println!("{}", std::concat!(std::file!(), std::stringify!(x)));
    }

    #[test]
    #[should_panic(expected = "by path 1")]
    fn panic_is_a_macro_and_a_module() {
        use std::panic;
        assert!(panic::catch_unwind(|| panic!("bare")).is_err());
        std::panic!("by path {}", 1);
    }

    #[test]
    fn the_editions_prelude_and_panic_apply() {
        #[allow(non_fmt_panics)]
        let payload = std::panic::catch_unwind(|| panic!("{{}}")).unwrap_err();
        let expected = if env!("CARGO_PKG_NAME").ends_with("2018") { "{{}}" } else { "{}" };
        assert_eq!(payload.downcast_ref::<&str>(), Some(&expected));
        assert_eq!(std::prelude::v1::Some(String::new()), Some(Default::default()));
        assert!(<u8 as std::prelude::rust_2021::TryFrom<i8>>::try_from(-1).is_err());
    }

    #[test]
    fn derives_work_bare_and_by_path() -> Result<(), Box<dyn std::error::Error>> {
        #[derive(std::fmt::Debug, std::clone::Clone, std::hash::Hash)]
        struct ByPath;
        assert_eq!(
            format!("{:?} {}", ByPath.clone(), Derived::default().max(Derived(1))),
            "ByPath #1"
        );
        Ok(())
    }

    #[test]
    fn thread_locals_belong_to_each_thread() {
        thread_local!(static BARE: Cell<u8> = Cell::new(1));
        std::thread_local!(static BY_PATH: Cell<u8> = const { Cell::new(2) });
        let key: &'static thread::LocalKey<_> = &BARE;
        key.set(9);
        BY_PATH.set(9);
        assert_eq!(thread::spawn(|| (BARE.get(), BY_PATH.get())).join().unwrap(), (1, 2));
    }

    #[test]
    fn the_unix_prelude_extends_vstds_types_and_stds() -> std::io::Result<()> {
        let listener = net::TcpListener::bind("127.0.0.1:0")?;
        let mut client = net::TcpStream::connect(listener.local_addr()?)?;
        assert_ne!(client.as_raw_fd(), listener.as_fd().as_raw_fd());
        let (sender, receiver) = sync::mpsc::channel();
        let server = thread::spawn(move || {
            sender.send(listener.accept()?.0.read(&mut [0])?).map_err(std::io::Error::other)
        });
        assert_ne!(server.as_pthread_t(), 0);
        client.write_all(std::ffi::OsStr::new("x").as_bytes())?;
        assert_eq!(receiver.recv(), Ok(1));
        server.join().unwrap()
    }
}

//! What the public socket types have in common, written once.

/// Declares a public socket type over one of std's, with the methods, descriptor traits and
/// conversions that all of them have.
macro_rules! socket_type {
    ($(#[$doc:meta])* $name:ident($std:ty): $kind:ident, address $address:ty) => {
        $(#[$doc])*
        pub struct $name(pub(crate) $crate::net::socket::Socket<$std>);

        const _: () = {
            use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
            use std::{fmt, io};

            use $crate::net::socket::{Kind, Socket, StdSocket};

            impl StdSocket for $std {
                const KIND: Kind = Kind::$kind;
            }

            impl $name {
                /// The address to which this socket is bound.
                pub fn local_addr(&self) -> io::Result<$address> {
                    self.0.std().local_addr()
                }

                /// Makes a second handle to the same socket, with a descriptor of its own. Data,
                /// options, timeouts and the non-blocking mode are shared.
                pub fn try_clone(&self) -> io::Result<$name> {
                    self.0.try_clone().map($name)
                }

                /// In non-blocking mode, a call that would have to wait fails with
                /// [`WouldBlock`](io::ErrorKind::WouldBlock) instead.
                pub fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
                    self.0.set_nonblocking(nonblocking, <$std>::set_nonblocking)
                }

                /// Removes and returns the socket's pending error (`SO_ERROR`), if any.
                pub fn take_error(&self) -> io::Result<Option<io::Error>> {
                    self.0.take_error()
                }
            }

            impl fmt::Debug for $name {
                fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                    self.0.std().fmt(f)
                }
            }

            impl From<$std> for $name {
                fn from(socket: $std) -> $name {
                    $name(Socket::foreign(socket))
                }
            }

            impl From<$name> for $std {
                fn from(socket: $name) -> $std {
                    socket.0.into_std()
                }
            }

            impl From<OwnedFd> for $name {
                fn from(fd: OwnedFd) -> $name {
                    <$std>::from(fd).into()
                }
            }

            impl From<$name> for OwnedFd {
                fn from(socket: $name) -> OwnedFd {
                    socket.0.into_std().into()
                }
            }

            impl AsFd for $name {
                fn as_fd(&self) -> BorrowedFd<'_> {
                    self.0.expose()
                }
            }

            impl AsRawFd for $name {
                fn as_raw_fd(&self) -> RawFd {
                    self.0.expose().as_raw_fd()
                }
            }

            impl FromRawFd for $name {
                unsafe fn from_raw_fd(fd: RawFd) -> $name {
                    // SAFETY: the caller's promise.
                    unsafe { OwnedFd::from_raw_fd(fd) }.into()
                }
            }

            impl IntoRawFd for $name {
                fn into_raw_fd(self) -> RawFd {
                    self.0.into_std().into_raw_fd()
                }
            }
        };
    };
}

/// Methods that never wait, and so are std's own.
macro_rules! delegate {
    ($($(#[$attribute:meta])* fn $name:ident(&self $(, $arg:ident: $type:ty)*) -> $ok:ty;)*) => {$(
        $(#[$attribute])*
        pub fn $name(&self $(, $arg: $type)*) -> std::io::Result<$ok> {
            self.0.std().$name($($arg),*)
        }
    )*};
}

macro_rules! timeout_methods {
    ($std:ty) => {
        /// Limits how long a read waits before it fails with
        /// [`WouldBlock`](std::io::ErrorKind::WouldBlock). `None` is no limit; zero is an error.
        pub fn set_read_timeout(
            &self,
            timeout: Option<std::time::Duration>,
        ) -> std::io::Result<()> {
            let direction = $crate::net::socket::Direction::Read;
            self.0.set_timeout(direction, timeout, <$std>::set_read_timeout)
        }

        /// Limits how long a write waits. It then returns what it has sent, or fails with
        /// [`WouldBlock`](std::io::ErrorKind::WouldBlock). `None` is no limit; zero is an error.
        pub fn set_write_timeout(
            &self,
            timeout: Option<std::time::Duration>,
        ) -> std::io::Result<()> {
            let direction = $crate::net::socket::Direction::Write;
            self.0.set_timeout(direction, timeout, <$std>::set_write_timeout)
        }

        $crate::net::socket::macros::delegate! {
            /// The limit on reads, as the kernel rounded it.
            fn read_timeout(&self) -> Option<std::time::Duration>;
            /// The limit on writes, as the kernel rounded it.
            fn write_timeout(&self) -> Option<std::time::Duration>;
        }
    };
}

/// Implements `Read` and `Write` for each of the given types.
macro_rules! stream_io {
    ($($type:ty),*) => {$(
        impl std::io::Read for $type {
            fn read(&mut self, buf: &mut [u8]) -> std::io::Result<usize> {
                self.0.read(buf)
            }

            fn read_vectored(
                &mut self,
                bufs: &mut [std::io::IoSliceMut<'_>],
            ) -> std::io::Result<usize> {
                self.0.read_vectored(bufs)
            }
        }

        impl std::io::Write for $type {
            fn write(&mut self, buf: &[u8]) -> std::io::Result<usize> {
                self.0.write(buf)
            }

            fn write_vectored(&mut self, bufs: &[std::io::IoSlice<'_>]) -> std::io::Result<usize> {
                self.0.write_vectored(bufs)
            }

            fn flush(&mut self) -> std::io::Result<()> {
                Ok(())
            }
        }
    )*};
}

pub(crate) use {delegate, socket_type, stream_io, timeout_methods};

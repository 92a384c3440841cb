mod cancel;
mod channels;
mod guard;
mod locks;
mod park;
mod parties;
mod readiness;
mod semaphore;

mod cancel;
mod guard;
mod park;
mod readiness;

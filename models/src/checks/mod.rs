mod cancel;
mod park;
mod readiness;

mod park;
mod readiness;

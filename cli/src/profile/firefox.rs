//! A profile in the Firefox Profiler's format.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use fxprof_processed_profile::{
    CategoryHandle, CpuDelta, Frame, FrameFlags, FrameInfo, Profile, SamplingInterval, Timestamp,
    WeightType,
};

use super::samples::Samples;

/// All threads share one track, since there can be a million. Rows have no order in time, so they
/// are laid side by side.
pub fn encode(samples: &Samples, title: &str, pid: u32) -> Result<Vec<u8>> {
    let now = SystemTime::now();
    let start = now.checked_sub(Duration::from_micros(samples.duration_us)).unwrap_or(now);
    let mut profile = Profile::new(title, start.into(), SamplingInterval::from_millis(1));
    profile.set_symbolicated(true);
    let at = |share: f64| {
        Timestamp::from_millis_since_reference(share * samples.duration_us as f64 / 1e3)
    };
    let process = profile.add_process(title, pid, at(0.0));
    let track = profile.add_thread(process, pid, at(0.0), true);
    profile.set_thread_samples_weight_type(track, WeightType::TracingMs);
    profile.set_thread_end_time(track, at(1.0));

    let total = samples.rows.iter().map(|row| row.time_us as f64).sum::<f64>().max(1.0);
    let mut before = 0.0;
    for row in &samples.rows {
        let frame = |label: String| FrameInfo {
            frame: Frame::Label(profile.intern_string(&label)),
            category_pair: CategoryHandle::OTHER.into(),
            flags: FrameFlags::empty(),
        };
        let frames: Vec<_> = samples.labels(row).map(frame).collect();
        let stack = profile.intern_stack_frames(track, frames.into_iter());
        // A crowd's waiting time can exceed what one sample may weigh.
        let mut milliseconds = row.time_us.saturating_add(500) / 1000;
        while milliseconds > 0 {
            let weight = i32::try_from(milliseconds).unwrap_or(i32::MAX);
            profile.add_sample(track, at(before / total), stack, CpuDelta::ZERO, weight);
            milliseconds -= weight as u64;
        }
        before += row.time_us as f64;
    }
    Ok(serde_json::to_vec(&profile)?)
}

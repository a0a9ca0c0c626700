//! All that differs between operating systems, the sandbox aside.

pub mod files;
pub mod process;
pub mod signals;
pub mod terminal;
pub mod tree;
pub mod worker;

/// The system and the shell of commands, as a model is told them.
pub fn describe() -> &'static str {
    if cfg!(target_os = "macos") {
        "macOS, bash"
    } else {
        "Linux, bash"
    }
}

/// The local date. The C library reads one file for it, where jiff would first list every time zone.
pub fn today() -> jiff::civil::Date {
    let now = jiff::Timestamp::now();
    let seconds = now.as_second() as libc::time_t;
    // SAFETY: the call only fills in `local`, for which all zeros are a valid value: an offset of none.
    let local = unsafe {
        let mut local: libc::tm = std::mem::zeroed();
        libc::localtime_r(&seconds, &mut local);
        local
    };
    let offset = jiff::tz::Offset::from_seconds(local.tm_gmtoff as i32);
    offset
        .unwrap_or(jiff::tz::Offset::UTC)
        .to_datetime(now)
        .date()
}

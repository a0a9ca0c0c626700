//! Links the release binary so that it starts fast on Linux. Nothing here changes what the program does, and the
//! binary keeps its address randomisation.

use std::env::var;
use std::process::Command;

/// The crates that every run needs. The kernel maps a program in pieces of up to 512 KB, so their code is put side by
/// side, away from the parsers and model code that most runs never touch. A stale name costs only a little time.
const HOT_CRATES: &str = "agent std core alloc clap_builder tokio tokio_util mio hyper hyper_util http httparse reqwest \
    url bytes serde_json serde_core indexmap hashbrown jiff memchr sse_stream anyhow";

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if !uses_usual_linker() {
        return Ok(());
    }
    let script = format!("{}/hot-crates.ld", var("OUT_DIR").unwrap_or_default());
    std::fs::write(&script, side_by_side("rodata") + &side_by_side("text"))?;
    println!("cargo::rustc-link-arg-bins=-T{script}");
    // The loader rewrites some 100,000 pointers at every start. Packed, their list is a fiftieth of the size.
    if glibc_version() >= Some((2, 36)) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    Ok(())
}

/// Only a native release build for x86-64 Linux, with the linker that comes with Rust. Others, such as mold and gold,
/// do not take a script that only adds a section.
fn uses_usual_linker() -> bool {
    let is = |name: &str, value: &str| var(name).is_ok_and(|set| set == value);
    let flags = var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let own_linker =
        var("RUSTC_LINKER").is_ok() || flags.contains("link") || flags.contains("crt-static");
    is("PROFILE", "release")
        && is("TARGET", "x86_64-unknown-linux-gnu")
        && var("HOST") == var("TARGET")
        && !own_linker
}

/// A linker script that gathers the hot crates' parts of one section.
fn side_by_side(section: &str) -> String {
    let mut script = format!("SECTIONS {{ .{section}.hot : {{\n");
    for name in HOT_CRATES.split_whitespace() {
        script += &format!("*/lib{name}-*(.{section} .{section}.*)\n");
    }
    script + &format!("}} }} INSERT BEFORE .{section};\n")
}

fn glibc_version() -> Option<(u32, u32)> {
    let output = Command::new("getconf")
        .arg("GNU_LIBC_VERSION")
        .output()
        .ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    let (major, minor) = text.trim().strip_prefix("glibc ")?.split_once('.')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

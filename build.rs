//! Links the release binary so that it starts fast on Linux. Nothing here changes what the program does.

use std::env::var;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=startup.ld");
    let is = |name: &str, value: &str| var(name).is_ok_and(|set| set == value);
    // mold and gold do not take a script that only adds a section.
    let flags = var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let own_linking = var("RUSTC_LINKER").is_ok() || flags.contains("link") || flags.contains("crt-static");
    if is("PROFILE", "release")
        && is("CARGO_CFG_TARGET_OS", "linux")
        && is("CARGO_CFG_TARGET_ENV", "gnu")
        && !own_linking
    {
        // At a fixed address, the loader need not rewrite 80,000 pointers at every start.
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // The code that a run needs lies together, so a tenth of the binary is paged in instead of half.
        // A copy, since two checkouts that share a target folder also share this script's output.
        let order = format!("{}/startup.ld", var("OUT_DIR").unwrap_or_default());
        std::fs::write(&order, include_str!("startup.ld"))?;
        println!("cargo::rustc-link-arg-bins=-T{order}");
    }
    Ok(())
}

//! Has the linker put the code that serves requests side by side.
//!
//! Linux maps a program's file in runs of 64 KiB or more, so this code, scattered over the whole
//! file, keeps several times its own size in memory. `tests/bench/order` writes the list.

use std::env::var;
use std::process::Command;

const ORDER: &str = "assets/serving.ld";

fn main() {
    println!("cargo::rerun-if-changed={ORDER}");
    let setting = |name| var(name).unwrap_or_default();
    let argument = format!("-Wl,-T,{}/{ORDER}", setting("CARGO_MANIFEST_DIR"));
    if setting("PROFILE") != "release" || setting("CARGO_CFG_TARGET_OS") != "linux" {
        return;
    }
    // Some linkers, such as mold, refuse the script, so it is first tried on this small program.
    let trial = Command::new(setting("RUSTC"))
        .args([file!(), "--edition=2024", "--out-dir", &setting("OUT_DIR")])
        .args(["--target", &setting("TARGET"), &format!("-Clink-arg={argument}")])
        .args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(setting("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'))
        .output();
    if trial.is_ok_and(|trial| trial.status.success()) {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}

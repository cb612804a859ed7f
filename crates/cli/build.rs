//! Has the linker keep together the code that every run uses; `layout.ld` says why.

fn main() {
    println!("cargo::rerun-if-changed=layout.ld");
    let is = |name, value: &str| std::env::var(name).is_ok_and(|found| found == value);
    // Other linkers, such as mold, do not read such scripts.
    let has_own_linker = std::env::var("CARGO_ENCODED_RUSTFLAGS")
        .is_ok_and(|flags| flags.contains("link"))
        || std::env::var_os("RUSTC_LINKER").is_some();
    if is("TARGET", "x86_64-unknown-linux-gnu") && is("PROFILE", "release") && !has_own_linker {
        let folder = std::env::var("CARGO_MANIFEST_DIR").expect("Cargo sets it");
        println!("cargo::rustc-link-arg-bins=-T{folder}/layout.ld");
    }
}

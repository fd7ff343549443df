//! `mlp`. It lives in the library, so that the Python package can hold it too.

fn main() -> std::process::ExitCode {
    // SAFETY: no other thread has been started.
    unsafe { wgpu_mlp::command::run(std::env::args_os()) }.into()
}

//! Ctrl-C, SIGTERM and SIGHUP, each of which asks a run to stop and save.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use crate::command::print::note;

static FIRST: OnceLock<Instant> = OnceLock::new();

/// A second signal ends the process, unless it comes at once: a closing terminal sends two.
pub fn listen() {
    // `nohup` sets SIGHUP to be ignored, and it has to stay so.
    // SAFETY: ignoring a signal runs no code of ours.
    #[cfg(unix)]
    let ignore_hangups = || unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    #[cfg(unix)]
    let was_ignored = ignore_hangups() == libc::SIG_IGN;
    let listening = ctrlc::set_handler(|| {
        if FIRST.get_or_init(Instant::now).elapsed() > Duration::from_millis(500) {
            std::process::exit(130);
        }
    });
    #[cfg(unix)]
    if was_ignored {
        ignore_hangups();
    }
    if let Err(cause) = listening {
        note!("Ctrl-C will not save the run: {cause}");
    }
}

pub fn has_come() -> bool {
    FIRST.get().is_some()
}

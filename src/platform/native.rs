//! A native program: it has threads, and may block.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use futures_intrusive::channel::shared::{OneshotSender, oneshot_channel};
pub use rayon::ThreadPool;
use unicode_normalization::UnicodeNormalization;
pub use wgpu::SubmissionIndex as Submission;
pub use wgpu::naga::keywords::wgsl as wgsl_words;

use crate::{Error, Result};

/// About how long a run trains before it returns to its caller.
pub const STRIDE: Duration = Duration::from_millis(100);
/// The most operations of a prediction between two calls of [`yield_now`].
pub const UNBROKEN_FLOPS: f64 = f64::INFINITY;
/// The most parameters in a network.
pub const MOST_PARAMETERS: usize = 500_000_000;

pub const NO_ADAPTER: &str = "no GPU adapter was found\n  install your GPU's driver, or a software adapter (on \
                              Debian and Ubuntu: apt-get install mesa-vulkan-drivers libvulkan1), or run on the CPU";
pub const ANOTHER_BACKEND: &str = "another backend (WGPU_BACKEND)";

/// Lets other work run. Here the operating system sees to that.
pub async fn yield_now() {}

/// The text with its accents stored one way.
pub fn nfc(text: &str) -> String {
    text.nfc().collect()
}

/// The same, with its characters in their usual width too.
pub fn nfkc(text: &str) -> String {
    text.nfkc().collect()
}

/// Runs `body` compiled for the best instruction set of this CPU. The `FnOnce` bound matters: any other
/// kind of closure is called through a shim that is not inlined, and so stays in the baseline set.
#[inline(always)]
pub fn with_widest_simd<R>(body: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(body)
}

/// The CPU time that this thread has used, or zero if the system does not report it.
pub fn get_thread_time() -> Duration {
    cpu_time::ThreadTime::try_now().map(|time| time.as_duration()).unwrap_or_default()
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub fn pool(threads: usize) -> Result<Arc<ThreadPool>> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    pool.map(Arc::new)
        .map_err(|cause| Error::Device(format!("cannot start {threads} threads: {cause}")))
}

pub mod parallel {
    #[cfg(feature = "table")]
    pub use rayon::join;
    pub use rayon::prelude::*;
}

/// Several times as fast as `str::parse`, with the same results.
#[inline]
pub fn parse_float(text: &str) -> Option<f64> {
    fast_float2::parse(text).ok()
}

pub async fn adapters(descriptor: wgpu::InstanceDescriptor) -> Vec<wgpu::Adapter> {
    let backends = descriptor.backends;
    wgpu::Instance::new(descriptor).enumerate_adapters(backends).await
}

pub fn adapter_name(info: &wgpu::AdapterInfo) -> String {
    format!("{} on {:?}", info.name, info.backend)
}

/// Returns `None` if the device is known to be lost.
pub fn submit(queue: &wgpu::Queue, commands: Option<wgpu::CommandBuffer>) -> Option<Submission> {
    queue.submit(commands)
}

type Request = (wgpu::Device, Submission, OneshotSender<bool>);

/// A thread that blocks in `Device::poll` so that futures need not. It starts with the first wait,
/// and ends with the last clone.
#[derive(Clone, Debug, Default)]
pub struct Waiter(Arc<OnceLock<mpsc::Sender<Request>>>);

impl Waiter {
    /// Returns whether the work was finished.
    pub async fn wait(&self, device: &wgpu::Device, submission: Submission) -> bool {
        let sender = self.0.get_or_init(|| {
            let (sender, requests) = mpsc::channel();
            std::thread::spawn(move || requests.into_iter().for_each(serve));
            sender
        });
        let (reply, finished) = oneshot_channel();
        // If the thread is gone, the dropped reply channel says so.
        sender.send((device.clone(), submission, reply)).ok();
        finished.receive().await == Some(true)
    }
}

fn serve((device, submission, reply): Request) {
    let wait = wgpu::PollType::Wait { submission_index: Some(submission), timeout: None };
    // `poll` panics if the device is lost during the wait.
    let finished = matches!(catch_unwind(AssertUnwindSafe(|| device.poll(wait))), Ok(Ok(_)));
    // The device must not outlive its owner here: drivers dislike being shut down on one thread
    // while the process exits on another.
    drop(device);
    reply.send(finished).ok();
}

/// A shader's template, as it is kept in the program.
macro_rules! shader_text {
    ($text:expr) => {
        $text
    };
}
pub(crate) use shader_text;

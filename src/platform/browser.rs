//! A browser: it has one thread, which it shares with the page. `native.rs` describes each item.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use futures_intrusive::channel::shared::{OneshotReceiver, oneshot_channel};
pub use naga::keywords::wgsl as wgsl_words;
use web_time::Instant;

use crate::Result;

pub const STRIDE: Duration = Duration::from_millis(12);
pub const UNBROKEN_FLOPS: f64 = 2e8;
/// Training holds about ten copies of them, in 4 GB at most.
pub const MOST_PARAMETERS: usize = 50_000_000;

pub const NO_ADAPTER: &str = "this browser offers no WebGPU\n  use a browser that has it, on a page served \
                              over https or from localhost, or run on the CPU";
pub const ANOTHER_BACKEND: &str = "another browser";

/// Lets the page draw and answer input, if it has had no turn for a while.
pub async fn yield_now() {
    thread_local!(static LAST: Cell<Instant> = Cell::new(Instant::now()));
    // A message comes back at once, where a timer takes 4 ms, or a second in a hidden tab.
    if LAST.get().elapsed() > STRIDE / 2
        && let Ok(channel) = web_sys::MessageChannel::new()
    {
        let arrival = js_sys::Promise::new(&mut |resolve, _| {
            channel.port1().set_onmessage(Some(&resolve));
            channel.port2().post_message(&0.into()).ok();
        });
        arrival.await.ok();
        channel.port1().close();
        LAST.set(Instant::now());
    }
}

/// The browser has Unicode's tables already, so they need not be downloaded.
pub fn nfc(text: &str) -> String {
    js_sys::JsString::from(text).normalize("NFC").into()
}

pub fn nfkc(text: &str) -> String {
    js_sys::JsString::from(text).normalize("NFKC").into()
}

/// WebAssembly's instruction set is settled when it is built. `web/build` optimises all other code
/// for size.
#[cfg_attr(optimize_attribute, optimize(speed), inline(never))]
pub fn with_widest_simd<R>(body: impl FnOnce() -> R) -> R {
    body()
}

pub fn get_thread_time() -> Duration {
    Duration::ZERO
}

pub fn cores() -> usize {
    1
}

#[derive(Debug)]
pub struct ThreadPool;

impl ThreadPool {
    pub fn current_num_threads(&self) -> usize {
        1
    }

    pub fn install<T>(&self, work: impl FnOnce() -> T) -> T {
        work()
    }
}

pub fn pool(_threads: usize) -> Result<Arc<ThreadPool>> {
    Ok(Arc::new(ThreadPool))
}

/// Rayon's names for plain iterators.
pub mod parallel {
    use std::slice::{Chunks, ChunksMut, Iter, IterMut};

    pub trait Slice<T> {
        fn par_iter(&self) -> Iter<'_, T>;
        fn par_iter_mut(&mut self) -> IterMut<'_, T>;
        fn par_chunks(&self, size: usize) -> Chunks<'_, T>;
        fn par_chunks_mut(&mut self, size: usize) -> ChunksMut<'_, T>;
    }

    #[rustfmt::skip]
    impl<T> Slice<T> for [T] {
        fn par_iter(&self) -> Iter<'_, T> { self.iter() }
        fn par_iter_mut(&mut self) -> IterMut<'_, T> { self.iter_mut() }
        fn par_chunks(&self, size: usize) -> Chunks<'_, T> { self.chunks(size) }
        fn par_chunks_mut(&mut self, size: usize) -> ChunksMut<'_, T> { self.chunks_mut(size) }
    }

    pub trait Collection: IntoIterator + Sized {
        fn into_par_iter(self) -> Self::IntoIter {
            self.into_iter()
        }

        fn with_min_len(self, _items: usize) -> Self {
            self
        }

        fn par_extend(&mut self, more: impl Iterator<Item = Self::Item>)
        where
            Self: Extend<Self::Item>,
        {
            self.extend(more);
        }
    }

    impl<T: IntoIterator> Collection for T {}

    #[cfg(feature = "table")]
    pub fn join<A, B>(a: impl FnOnce() -> A, b: impl FnOnce() -> B) -> (A, B) {
        (a(), b())
    }
}

pub fn parse_float(text: &str) -> Option<f64> {
    text.parse().ok()
}

pub async fn adapters(descriptor: wgpu::InstanceDescriptor) -> Vec<wgpu::Adapter> {
    // wgpu panics where there is neither a page nor a Worker, as in Node.js.
    let has = |name: &str| js_sys::Reflect::has(&js_sys::global(), &name.into()) == Ok(true);
    if !has("Window") && !has("WorkerGlobalScope") {
        return Vec::new();
    }
    let power_preference = wgpu::PowerPreference::HighPerformance;
    let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
    Vec::from_iter(wgpu::Instance::new(descriptor).request_adapter(&options).await)
}

/// A browser keeps the adapter's name to itself.
pub fn adapter_name(_info: &wgpu::AdapterInfo) -> String {
    "WebGPU".into()
}

pub struct Submission(OneshotReceiver<()>);

/// A lost device shows only later, when its memory cannot be read.
pub fn submit(queue: &wgpu::Queue, commands: Option<wgpu::CommandBuffer>) -> Option<Submission> {
    let (reply, finished) = oneshot_channel();
    queue.submit(commands);
    queue.on_submitted_work_done(move || _ = reply.send(()));
    Some(Submission(finished))
}

#[derive(Clone, Debug, Default)]
pub struct Waiter(());

impl Waiter {
    pub async fn wait(&self, _device: &wgpu::Device, submission: Submission) -> bool {
        submission.0.receive().await.is_some()
    }
}

/// Comments are a third of the shaders' download, so they are taken out at compile time.
macro_rules! shader_text {
    ($text:expr) => {{
        const KEPT: ([u8; $text.len()], usize) = $crate::platform::without_comments($text);
        const BYTES: &[u8; KEPT.1] = &*KEPT.0.first_chunk().unwrap();
        str::from_utf8(BYTES).expect("whole lines are still UTF-8")
    }};
}
pub(crate) use shader_text;

/// The lines of `text` that are not comments, and how many bytes those are. Lines that start with
/// `///` stay, since they explain an exported function.
pub const fn without_comments<const N: usize>(text: &str) -> ([u8; N], usize) {
    let (mut rest, mut kept, mut length, mut is_comment) = (text.as_bytes(), [0; N], 0, false);
    while let [byte, later @ ..] = rest {
        if length == 0 || kept[length - 1] == b'\n' {
            is_comment |= matches!(rest.trim_ascii_start(), [b'/', b'/', b' ' | b'\n', ..]);
        }
        if !is_comment {
            (kept[length], length) = (*byte, length + 1);
        }
        (rest, is_comment) = (later, is_comment && *byte != b'\n');
    }
    (kept, length)
}

//! The least code that issues the same I/O: no timing, no counts but one, and no checks but one.

use io_uring::{EnterFlags, IoUring, opcode, types};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

const BLOCK: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;
const CALLS_BETWEEN_LOOKS_AT_CLOCK: u32 = 64;

/// No write has the data of another, as with iodyno, and in about the cheapest way.
fn make_data(block: &mut [u8], page: &[u64; BLOCK / 8], key: u64) {
    for (word, random) in block.as_chunks_mut().0.iter_mut().zip(page) {
        *word = (random ^ key).to_ne_bytes();
    }
}

/// The IOPS of random direct I/O of 4 KiB, on this thread.
pub fn iops(file: &Path, read_pct: u64, depth: usize, batch: usize, time: Duration) -> f64 {
    let flags = libc::O_DIRECT | libc::O_NOATIME;
    let file =
        std::fs::File::options().read(true).write(read_pct < 100).custom_flags(flags).open(file).unwrap();
    let blocks = file.metadata().unwrap().len() / BLOCK as u64;
    let mut buffers = memmap2::MmapMut::map_anon(HUGE_PAGE).unwrap();
    buffers.advise(memmap2::Advice::HugePage).unwrap();
    buffers.fill(1);
    let mut builder = IoUring::builder();
    builder.setup_single_issuer().setup_defer_taskrun().setup_no_sqarray();
    let mut ring: IoUring = builder.build(depth.next_power_of_two() as u32).unwrap();
    let (mut submitter, mut submissions, mut completions) = ring.split();
    submitter.register_files(&[file.as_raw_fd()]).unwrap();
    let whole = libc::iovec { iov_base: buffers.as_mut_ptr().cast(), iov_len: HUGE_PAGE };
    // SAFETY: every I/O is in before the buffers are freed.
    unsafe { submitter.register_buffers(&[whole]) }.unwrap();
    submitter.register_ring_fd().unwrap();
    let mut free: Vec<usize> = (0..depth).collect();
    let mut random = 0x9e37_79b9_7f4a_7c15_u64;
    let page = std::array::from_fn(|place| xxhash_rust::xxh3::xxh3_64(&place.to_ne_bytes()));
    let mut done = 0u64;
    let mut is_issuing = true;
    let started = Instant::now();
    while is_issuing || free.len() < depth {
        for _ in 0..if is_issuing { CALLS_BETWEEN_LOOKS_AT_CLOCK } else { 1 } {
            let count = if is_issuing { batch.min(free.len()) } else { 0 };
            for slot in free.drain(free.len() - count..) {
                random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                let offset = (((random >> 32) * blocks) >> 32) * BLOCK as u64;
                let buffer = buffers.as_mut_ptr().wrapping_add(slot * BLOCK);
                let entry = if read_pct == 100 || (random >> 16) % 100 < read_pct {
                    opcode::ReadFixed::new(types::Fixed(0), buffer, BLOCK as u32, 0).offset(offset).build()
                } else {
                    make_data(&mut buffers[slot * BLOCK..][..BLOCK], &page, random);
                    opcode::WriteFixed::new(types::Fixed(0), buffer, BLOCK as u32, 0).offset(offset).build()
                };
                // SAFETY: the slot's buffer is free, and inside the registered one.
                unsafe { submissions.push(&entry.user_data(slot as u64)) }.unwrap();
            }
            submissions.sync();
            let wait = u32::from(free.is_empty());
            // SAFETY: no argument is passed.
            unsafe {
                submitter.enter::<libc::sigset_t>(count as u32, wait, EnterFlags::GETEVENTS.bits(), None)
            }
            .unwrap();
            submissions.sync();
            completions.sync();
            for completion in &mut completions {
                assert_eq!(completion.result(), BLOCK as i32);
                free.push(completion.user_data() as usize);
                done += 1;
            }
            completions.sync();
        }
        is_issuing = started.elapsed() < time;
    }
    let iops = done as f64 / started.elapsed().as_secs_f64();
    submitter.unregister_ring_fd().unwrap();
    iops
}

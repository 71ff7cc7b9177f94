//! The I/O buffers of one job, in one mapping.

use crate::units::Bytes;
use memmap2::{Advice, MmapMut, MmapRaw};
use std::io;

const PAGE: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    pub address: *mut u8,
    pub len: u32,
}

impl Buffer {
    /// # Safety
    /// The buffers must outlive the slice, and neither the kernel nor another slice may be using these bytes.
    pub unsafe fn bytes<'a>(self) -> &'a mut [u8] {
        // SAFETY: the range is inside the buffers, and the caller vouches for the rest.
        unsafe { std::slice::from_raw_parts_mut(self.address, self.len as usize) }
    }
}

/// What a pool's memory is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pages {
    /// Taken only as they are used, for a drive that is simulated.
    Untouched,
    Ordinary,
    /// Where the pool is large enough. They make one run of memory, which the kernel maps and pins much faster.
    Huge,
}

#[derive(Debug)]
pub struct BufferPool {
    map: MmapRaw,
    pub pages: Pages,
    pub slots: u32,
    stride: usize,
    /// Left empty before the first buffer.
    lead: usize,
}

/// No buffer straddles a page that it need not.
fn stride(block: Bytes) -> usize {
    let block = block.0 as usize;
    if block < PAGE { block.next_power_of_two() } else { block.next_multiple_of(PAGE) }
}

/// Until late in 2023, Linux gave the driver an empty segment for an I/O that began just where the first page of a
/// registered range ended, and NVMe then moved the wrong bytes. Behind two empty pages, none begins there.
fn lead(block: Bytes) -> usize {
    let page = rustix::param::page_size();
    if stride(block) <= page { 2 * page } else { 0 }
}

impl BufferPool {
    /// It takes the page faults now, and not inside the first I/Os' latency.
    pub fn new(slots: u32, block: Bytes, pages: Pages) -> io::Result<Self> {
        let needed = lead(block) + slots as usize * stride(block);
        let huge = pages == Pages::Huge && needed >= HUGE_PAGE / 8;
        let mut map = MmapMut::map_anon(needed.next_multiple_of(if huge { HUGE_PAGE } else { PAGE }))?;
        // SAFETY: no child uses these buffers. Shared with one, each page would be copied at its next write.
        let _ = unsafe { libc::madvise(map.as_mut_ptr().cast(), map.len(), libc::MADV_DONTFORK) };
        if huge {
            let _ = map.advise(Advice::HugePage);
        }
        if pages != Pages::Untouched {
            for byte in map.iter_mut().step_by(PAGE) {
                *byte = 1;
            }
        }
        Ok(Self { map: map.into(), pages, slots, stride: stride(block), lead: lead(block) })
    }

    /// Cuts the buffers anew for another job, if they are large enough and not far too large.
    pub fn refit(&mut self, slots: u32, block: Bytes) -> bool {
        let needed = lead(block) + slots as usize * stride(block);
        let fits = (needed..=needed.max(PAGE) * 8).contains(&self.map.len());
        if fits {
            self.slots = slots;
            self.stride = stride(block);
            self.lead = lead(block);
        }
        fits
    }

    #[inline]
    pub fn buffer(&self, slot: u16, len: u32) -> Buffer {
        let start = self.lead + usize::from(slot) * self.stride;
        assert!(
            len as usize <= self.stride && start + self.stride <= self.map.len(),
            "a slot outside its buffers"
        );
        Buffer { address: self.map.as_mut_ptr().wrapping_add(start), len }
    }

    /// All of it, in pieces of whole buffers that are no larger than `most`, and how many buffers each piece has.
    pub fn pieces(&self, most: usize) -> (Vec<libc::iovec>, usize) {
        let buffers_each = (most.saturating_sub(self.lead) / self.stride).max(1);
        let room = self.map.len() - self.lead;
        let own_len = (buffers_each * self.stride).min(room);
        let mut pieces = Vec::new();
        // The lead of a later piece is the end of the one before.
        for start in (0..room).step_by(own_len) {
            let iov_base = self.map.as_mut_ptr().wrapping_add(start).cast();
            pieces.push(libc::iovec { iov_base, iov_len: self.lead + own_len.min(room - start) });
        }
        (pieces, buffers_each)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_buffer_is_within_its_piece_and_never_at_the_end_of_its_first_page() {
        let page = rustix::param::page_size();
        for (block, most) in
            [512, 4096, 12_288].into_iter().flat_map(|block| [(block, 127 * page), (block, usize::MAX)])
        {
            let pool = BufferPool::new(2000, Bytes(block.into()), Pages::Untouched).unwrap();
            let (pieces, buffers_each) = pool.pieces(most);
            for slot in 0..2000 {
                let piece = pieces[usize::from(slot) / buffers_each];
                let address = pool.buffer(slot, block).address as usize;
                let first_page_end = (piece.iov_base as usize + 1).next_multiple_of(page);
                let offset = address - piece.iov_base as usize;
                assert!(
                    address != first_page_end
                        && offset + block as usize <= piece.iov_len
                        && piece.iov_len <= most
                );
            }
        }
    }
}

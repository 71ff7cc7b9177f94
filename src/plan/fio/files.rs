//! The files that a command's jobs have, as fio would make them. Several become one target, with a part for each.

use super::job::FioJob;
use super::targets::{FioTarget, JobPlace, is_file};
use crate::load::{Stream, is_share};
use crate::problems::Problems;
use crate::target::{FileContents, FileRequest};
use crate::units::{Bytes, SizeOrPercent, text};
use anyhow::{Context, Result, ensure};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

const FILE_LIMIT: usize = 1024;
/// For a file of a job's own, where the job gives no size.
const USUAL_SIZE: Bytes = Bytes::gib(1);
const PAGE: u64 = 4096;
/// A file system needs room for its own record of a file that fills it.
const LEFT_FREE: (f64, Bytes) = (0.002, Bytes::kib(256));

fn size_now(path: &Path) -> Option<Bytes> {
    path.metadata().ok().map(|meta| Bytes(meta.len()))
}

fn bytes_of(extent: Option<SizeOrPercent>) -> u64 {
    extent.map_or(0, |extent| extent.of(Bytes(0)).0)
}

/// Its share of the room that is left, with what it has already.
fn size_when_full(path: &Path, files: usize) -> Option<Bytes> {
    let space = rustix::fs::statvfs(Path::new(".").join(path).with_file_name("")).ok()?;
    let free = space.f_bavail.saturating_mul(space.f_frsize);
    let usable = free.saturating_sub((free as f64 * LEFT_FREE.0) as u64 + LEFT_FREE.1.0);
    Some(Bytes(size_now(path).unwrap_or_default().0 + usable / files as u64).round_down(Bytes(PAGE)))
}

/// Gives a size to the jobs that leave it to their files.
fn set_sizes(jobs: &mut [FioJob], places: &[JobPlace]) {
    let filling = jobs.iter().zip(places).filter(|(job, _)| job.fills_file_system);
    let files_filling: usize = filling.map(|(_, place)| place.paths.len()).sum();
    for (job, place) in jobs.iter_mut().zip(places) {
        let path = &place.paths[0];
        for stream in &mut job.streams {
            if job.fills_file_system && !is_share(stream.size) {
                let whole = size_when_full(path, files_filling);
                let room = whole.map(|size| size.0.saturating_sub(bytes_of(stream.offset)));
                let asked = stream.size.map(|size| bytes_of(Some(size)));
                stream.size =
                    room.into_iter().chain(asked).min().map(|size| SizeOrPercent::Bytes(Bytes(size)));
            } else if stream.size.is_none() && place.has_own_files && size_now(path).is_none() {
                stream.size = Some(SizeOrPercent::Bytes(USUAL_SIZE));
            }
        }
    }
}

fn new_request(target: &FioTarget, path: &Path, start: u64) -> FileRequest {
    FileRequest {
        target: target.path.clone(),
        path: path.into(),
        start,
        size: None,
        contents: FileContents::Unwritten,
        is_written: false,
        is_removed: false,
        may_grow: true,
        is_allocated: true,
    }
}

/// fio writes a new file out only for jobs that will read it, and never with what they would verify.
fn add_job(request: &mut FileRequest, job: &FioJob, size: Option<Bytes>) {
    request.size = request.size.max(size);
    request.is_written |= !job.is_create_only && job.streams.iter().any(Stream::changes_target);
    request.is_removed |= job.unlinks;
    request.may_grow &= job.may_create;
    request.is_allocated &= job.allocates;
    let stream = &job.streams[0];
    if request.contents == FileContents::Unwritten && (job.overwrite || !job.only_writes()) {
        request.contents = if stream.verify || stream.data.is_empty() {
            FileContents::Random
        } else {
            FileContents::Pattern(stream.data.clone(), stream.block)
        };
    }
}

/// Among several files, a stream's place must be in bytes.
fn put_in_bytes(stream: &mut Stream, path: &Path) -> Result<()> {
    ensure!(
        !is_share(stream.offset) && !is_share(stream.stride),
        "where the jobs have several files, an offset in percent has no equivalent here; give it in bytes"
    );
    if stream.size.is_none() || is_share(stream.size) {
        let whole = size_now(path).with_context(|| {
            format!("{} does not exist yet; give its size in bytes", text::plain(&path.to_string_lossy()))
        })?;
        let room = Bytes(whole.0.saturating_sub(bytes_of(stream.offset)));
        stream.size = Some(SizeOrPercent::Bytes(stream.size.map_or(room, |share| share.of(whole).min(room))));
    }
    Ok(())
}

/// How far a job goes into the file of one of its clones, or into the file that they share.
fn reach_in(job: &FioJob, place: &JobPlace, clone: usize) -> Option<Bytes> {
    let threads = if place.paths.len() > 1 { clone as u32 + 1 } else { job.streams[0].threads };
    job.streams.iter().filter_map(|stream| Stream { threads, ..stream.clone() }.reach()).max()
}

/// The room that each file of a job takes in the target. Verifying threads share a region out in whole blocks.
fn part_for(job: &FioJob, place: &JobPlace) -> u64 {
    let reach = reach_in(job, place, place.paths.len() - 1).unwrap_or_default();
    match &job.streams[0] {
        stream if stream.verify && place.paths.len() > 1 => reach.round_down(stream.block.max(Bytes(1))).0,
        _ => reach.0.next_multiple_of(PAGE),
    }
}

/// A job's files lie one after another, so that its threads find them by a stride.
struct FileRow {
    paths: Vec<PathBuf>,
    part: u64,
}

fn rows_of(jobs: &[FioJob], places: &[JobPlace]) -> Vec<FileRow> {
    let mut most_files_first: Vec<_> = jobs.iter().zip(places).collect();
    most_files_first.sort_by_key(|(_, place)| std::cmp::Reverse(place.paths.len()));
    let mut rows: Vec<FileRow> = Vec::new();
    for (job, place) in most_files_first {
        let part = part_for(job, place);
        match rows.iter_mut().find(|row| row.paths.contains(&place.paths[0])) {
            Some(row) => row.part = row.part.max(part),
            None => rows.push(FileRow { paths: place.paths.clone(), part }),
        }
    }
    rows
}

fn move_into_part(stream: &mut Stream, start: u64, part: u64, files: usize) -> Result<()> {
    let bytes = |count: u64| Some(SizeOrPercent::Bytes(Bytes(count)));
    if files > 1 && stream.verify {
        ensure!(
            stream.offset.is_none()
                && stream.stride.is_none()
                && bytes_of(stream.size).abs_diff(part) < stream.block.0,
            "clones that verify files of their own need no offset here, and one size in every job on those files"
        );
        stream.size = bytes(part);
    }
    stream.offset = bytes(start.saturating_add(bytes_of(stream.offset)));
    if files > 1 {
        stream.stride = bytes(part.saturating_add(bytes_of(stream.stride)));
        stream.overlap = false;
    }
    Ok(())
}

fn of_several(target: &FioTarget, jobs: &mut [FioJob]) -> Result<Vec<FileRequest>> {
    for (job, place) in jobs.iter_mut().zip(&target.places) {
        for stream in &mut job.streams {
            put_in_bytes(stream, &place.paths[0]).with_context(|| job.place.clone())?;
        }
    }
    let mut requests = Vec::new();
    let mut parts = HashMap::new();
    let mut end = 0u64;
    for row in rows_of(jobs, &target.places) {
        end = end.next_multiple_of(PAGE);
        for path in row.paths {
            ensure!(requests.len() < FILE_LIMIT, "the jobs have more than the limit of {FILE_LIMIT} files");
            requests.push(new_request(target, &path, end));
            parts.insert(path, (requests.len() - 1, row.part));
            end =
                end.checked_add(row.part).filter(|end| *end < 1 << 62).context("the files are too large")?;
        }
    }
    for (job, place) in jobs.iter_mut().zip(&target.places) {
        let (first, part) = parts[&place.paths[0]];
        for (clone, path) in place.paths.iter().enumerate() {
            let request = requests.get_mut(first + clone).filter(|request| request.path == *path);
            let unlike = || {
                format!(
                    "{}: it shares only some of its files with another job; give it a name of its own",
                    job.place
                )
            };
            add_job(request.with_context(unlike)?, job, reach_in(job, place, clone));
        }
        for stream in &mut job.streams {
            move_into_part(stream, requests[first].start, part, place.paths.len())
                .with_context(|| job.place.clone())?;
        }
    }
    Ok(requests)
}

/// With several files, it also moves each job's streams to their parts.
pub fn requests_of(target: &FioTarget, jobs: &mut [FioJob], problems: &mut Problems) -> Vec<FileRequest> {
    if !is_file(&target.places[0].paths[0]) {
        return Vec::new();
    }
    set_sizes(jobs, &target.places);
    if jobs.iter().any(|job| job.exitall) {
        // Such a job may never begin.
        for job in jobs.iter_mut().filter(|job| job.delay.is_some()) {
            job.unlinks = false;
        }
    }
    if target.path != target.places[0].paths[0] {
        return of_several(target, jobs)
            .inspect_err(|error| problems.add(format!("{error:#}")))
            .unwrap_or_default();
    }
    let mut request = new_request(target, &target.path, 0);
    for (job, place) in jobs.iter().zip(&target.places) {
        add_job(&mut request, job, reach_in(job, place, 0));
    }
    vec![request]
}

//! Points a program's RUNPATH or RPATH at the copy of its folder.
//!
//! `LD_LIBRARY_PATH` can't stand in for that: it ranks differently, and reaches the program's children.
//! The new text may be longer than the old, so it goes in a copy of the dynamic string table at the
//! end of the file. That needs a program header, and takes over one that loading can do without.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use elf::ElfStream;
use elf::abi::{DT_RPATH, DT_RUNPATH, DT_STRSZ, DT_STRTAB, PF_R, PT_DYNAMIC, PT_GNU_RELRO, PT_LOAD, PT_NOTE};
use elf::dynamic::Dyn;
use elf::endian::LittleEndian;
use elf::file::Class;
use elf::section::SectionHeader;

const PROGRAM_HEADER_BYTES: usize = 56;
const SECTION_HEADER_BYTES: u64 = 64;
const DYNAMIC_ENTRY_BYTES: u64 = 16;
/// The largest page size of any architecture.
const PAGE_BYTES: u64 = 1 << 16;

type Elf<'a> = ElfStream<LittleEndian, &'a File>;
/// Bytes for a place in the file.
type Edit = (u64, Vec<u8>);

/// `name` is the file's path in `root`, which is a copy of `origin`. Any other kind of file is left alone.
pub fn relocate(root: &Path, name: &str, origin: &str) -> std::io::Result<()> {
    let moved = |folder: &str| match Path::new(folder).strip_prefix(origin) {
        Ok(inner) if origin.len() > 1 && root.join(inner).is_dir() => {
            format!("$ORIGIN/{}{}", "../".repeat(name.matches('/').count()), inner.display())
        }
        _ => folder.into(),
    };
    let path = root.join(name);
    let file = File::open(&path)?;
    let Ok(mut elf) = Elf::open_stream(&file) else { return Ok(()) };
    let Some(table) = Table::of(&mut elf, moved) else { return Ok(()) };
    let edits =
        edits(&file, &elf, table).ok_or(std::io::Error::other("its program headers can't be added to"))?;
    let file = File::options().write(true).open(path)?;
    edits.iter().try_for_each(|(offset, bytes)| file.write_all_at(bytes, *offset))
}

/// A program's new dynamic string table, which ends in its new search path.
struct Table {
    strings: Vec<u8>,
    /// Of the old one.
    section: SectionHeader,
    entries: Vec<Dyn>,
    /// Which of the two kinds of search path it has.
    tag: i64,
}

impl Table {
    /// None unless it is a 64-bit program with a folder that moves.
    fn of(elf: &mut Elf<'_>, moved: impl Fn(&str) -> String) -> Option<Table> {
        let entries = Vec::from_iter(elf.dynamic().ok()??.iter());
        let search =
            [DT_RUNPATH, DT_RPATH].into_iter().find_map(|tag| entries.iter().find(|it| it.d_tag == tag))?;
        let section = *elf.section_header_by_name(".dynstr").ok()??;
        let old = elf.section_data_as_strtab(&section).ok()?.get(search.d_val() as usize).ok()?;
        let new = Some(Vec::from_iter(old.split(':').map(moved)).join(":")).filter(|new| new != old)?;
        let (strings, tag) =
            ([elf.section_data(&section).ok()?.0, new.as_bytes(), b"\0"].concat(), search.d_tag);
        (elf.ehdr.class == Class::ELF64).then_some(Table { strings, section, entries, tag })
    }
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn edits(file: &File, elf: &Elf<'_>, Table { strings, section, entries, tag }: Table) -> Option<Vec<Edit>> {
    let (segments, offset, size) = (elf.segments(), file.metadata().ok()?.len(), strings.len() as u64);
    let first_of = |kind| segments.iter().position(|it| it.p_type == kind);
    let loaded = || segments.iter().filter(|it| it.p_type == PT_LOAD);
    let alignment = loaded().map(|it| it.p_align).max()?;
    let (end, step) =
        (loaded().map(|it| it.p_vaddr.saturating_add(it.p_memsz)).max()?, alignment.max(PAGE_BYTES));
    let address = end.checked_next_multiple_of(step)?.checked_add(offset % step)?;

    // Loaded segments must be listed by rising address, so the new one goes last.
    let mut headers = vec![0; segments.len() * PROGRAM_HEADER_BYTES];
    file.read_exact_at(&mut headers, elf.ehdr.e_phoff).ok()?;
    let spare = first_of(PT_NOTE).or(first_of(PT_GNU_RELRO))? * PROGRAM_HEADER_BYTES;
    headers.drain(spare..spare + PROGRAM_HEADER_BYTES);
    headers.extend([PT_LOAD, PF_R].into_iter().flat_map(u32::to_le_bytes));
    headers.extend(words(&[offset, address, address, size, size, alignment]));

    let index = elf.section_headers().iter().position(|it| *it == section)? as u64;
    let section_address_at = elf.ehdr.e_shoff + index * SECTION_HEADER_BYTES + 16;
    let mut edits = vec![
        (offset, strings),
        (elf.ehdr.e_phoff, headers),
        (section_address_at, words(&[address, offset, size])),
    ];
    for (tag, value) in [(DT_STRTAB, address), (DT_STRSZ, size), (tag, section.sh_size)] {
        let index = entries.iter().position(|it| it.d_tag == tag)? as u64;
        let entry_at = segments[first_of(PT_DYNAMIC)?].p_offset.checked_add(index * DYNAMIC_ENTRY_BYTES)?;
        edits.push((entry_at, words(&[tag as u64, value])));
    }
    Some(edits)
}

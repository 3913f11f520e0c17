//! Reads struct definitions from the type information in a Go program.
//!
//! OpenAPI does not say which fields are pointers or `omitempty`, nor give protobuf field numbers.
//! The struct tags do, and Go keeps them in the executable for reflection. This module finds the
//! section of the ELF file that holds them, and scans it for the descriptors of structs. The
//! layouts are those of Go's package `internal/abi`, on 64-bit little-endian Linux.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

/// The size of the header that every type's descriptor starts with. What is special to its kind
/// follows.
const HEADER_SIZE: usize = 48;
/// Where the header has the type's flags, its kind, and the offset of its name.
const FLAGS_AT: usize = 20;
const KIND_AT: usize = 23;
const NAME_AT: usize = 40;
/// The flags of a type.
const HAS_PACKAGE: u8 = 1;
const IS_NAMED: u8 = 4;
/// The bits of the kind's byte that hold its number in Go's `reflect.Kind`.
const KIND_MASK: u8 = 31;
const STRUCT_KIND: u8 = 25;
/// The flags in the first byte of a field's name.
const HAS_TAG: u8 = 2;
const IS_EMBEDDED: u8 = 8;
/// The size of a field's entry: the pointers to its name and its type, and its offset.
const FIELD_SIZE: usize = 24;

/// The read-only data that holds a program's types. A type is known by its offset there.
pub struct GoTypes {
    data: Vec<u8>,
    base: usize,
}

pub enum GoType {
    Scalar(&'static str),
    Pointer(usize),
    Slice(usize),
    Map(usize),
    Struct,
}

pub struct GoField {
    pub name: String,
    pub is_embedded: bool,
    tag: String,
    pub of_type: usize,
}

impl GoField {
    /// The comma-separated parts of one key of the struct tag.
    pub fn tag(&self, key: &str) -> Vec<&str> {
        let value = self
            .tag
            .split_once(&format!("{key}:\""))
            .and_then(|(_, rest)| rest.split('"').next());
        value
            .map(|value| value.split(',').collect())
            .unwrap_or_default()
    }
}

/// The little-endian number of `size` bytes at `at`.
fn number(bytes: &[u8], at: usize, size: usize) -> Option<usize> {
    Some(
        bytes
            .get(at..at + size)?
            .iter()
            .rev()
            .fold(0, |sum, byte| sum << 8 | usize::from(*byte)),
    )
}

/// The address of an ELF section, and its place in the file.
fn section(elf: &[u8], wanted: &str) -> Option<(usize, Range<usize>)> {
    let table = number(elf, 0x28, 8)?;
    let count = number(elf, 0x3c, 2)?;
    let header = |index: usize| table + index * 64;
    // One of the sections holds the names of all.
    let names_index = number(elf, 0x3e, 2)?;
    let names = number(elf, header(names_index) + 24, 8)?;
    (1..count).find_map(|index| {
        let at = header(index);
        let name = elf
            .get(names + number(elf, at, 4)?..)?
            .split(|byte| *byte == 0)
            .next()?;
        let address = number(elf, at + 16, 8)?;
        let start = number(elf, at + 24, 8)?;
        let size = number(elf, at + 32, 8)?;
        (name == wanted.as_bytes()).then_some((address, start..start + size))
    })
}

impl GoTypes {
    pub fn load(elf: &[u8]) -> Result<Self> {
        ensure!(
            elf.starts_with(b"\x7fELF\x02\x01"),
            "not a 64-bit little-endian Linux program"
        );
        let (base, range) = section(elf, ".data.rel.ro")
            .or_else(|| section(elf, ".rodata"))
            .context("no type data")?;
        let mut data = elf[range].to_vec();
        // A position-independent program leaves its pointers for the loader to fill in.
        for relocation in section(elf, ".rela")
            .map_or(&[][..], |(_, range)| &elf[range])
            .chunks_exact(24)
        {
            let at = number(relocation, 0, 8).and_then(|address| address.checked_sub(base));
            if let Some(pointer) = at.and_then(|at| data.get_mut(at..at + 8)) {
                pointer.copy_from_slice(&relocation[16..]);
            }
        }
        Ok(Self { data, base })
    }

    /// The offset that the pointer at `at` points to.
    fn pointer(&self, at: usize) -> Option<usize> {
        number(&self.data, at, 8)?.checked_sub(self.base)
    }

    /// A string with a varint length, and where it ends.
    fn string(&self, at: usize) -> Option<(&str, usize)> {
        let low = number(&self.data, at, 1)?;
        let high = number(&self.data, at + 1, 1)?;
        let (length, start) = if low < 0x80 {
            (low, at + 1)
        } else {
            (low & 0x7f | high << 7, at + 2)
        };
        Some((
            str::from_utf8(self.data.get(start..start + length)?).ok()?,
            start + length,
        ))
    }

    /// The name whose offset is stored at `offset_at`. A name starts with a byte of flags.
    fn name_at(&self, offset_at: usize) -> Option<&str> {
        Some(self.string(number(&self.data, offset_at, 4)? + 1)?.0)
    }

    /// A type's name without its package, if it has one.
    pub fn short_name(&self, id: usize) -> Option<&str> {
        if self.data[id + FLAGS_AT] & IS_NAMED == 0 {
            return None;
        }
        self.name_at(id + NAME_AT)?.rsplit('.').next()
    }

    /// A Kubernetes struct's name as OpenAPI spells it: `io.k8s.api.apps.v1.Deployment`.
    pub fn openapi_name(&self, id: usize) -> Option<String> {
        if self.data[id + FLAGS_AT] & HAS_PACKAGE == 0
            || !matches!(self.kind(id), Ok(GoType::Struct))
        {
            return None;
        }
        let package = self
            .name_at(id + HEADER_SIZE + 32)?
            .strip_prefix("k8s.io/")?;
        Some(format!(
            "io.k8s.{}.{}",
            package.replace('/', "."),
            self.short_name(id)?
        ))
    }

    /// Every Kubernetes struct, by its OpenAPI name.
    pub fn structs(&self) -> BTreeMap<String, usize> {
        // Nothing lists the types, so every aligned offset that looks like a struct's descriptor is
        // tried.
        let offsets = (0..self.data.len() - 128).step_by(8);
        let candidates = offsets.filter(|id| self.data[id + KIND_AT] & KIND_MASK == STRUCT_KIND);
        candidates
            .filter_map(|id| Some((self.openapi_name(id)?, id)))
            .collect()
    }

    pub fn kind(&self, id: usize) -> Result<GoType> {
        let part = |index: usize| {
            self.pointer(id + HEADER_SIZE + index * 8)
                .context("a broken type")
        };
        Ok(match self.data[id + KIND_AT] & KIND_MASK {
            1 => GoType::Scalar("bool"),
            5 => GoType::Scalar("int32"),
            2 | 6 => GoType::Scalar("int64"),
            8 => GoType::Scalar("byte"),
            14 => GoType::Scalar("double"),
            21 => GoType::Map(part(1)?),
            22 => GoType::Pointer(part(0)?),
            23 => GoType::Slice(part(0)?),
            24 => GoType::Scalar("string"),
            STRUCT_KIND => GoType::Struct,
            other => bail!("Go kind {other} has no JSON form here"),
        })
    }

    pub fn fields(&self, id: usize) -> Option<Vec<GoField>> {
        let count = number(&self.data, id + HEADER_SIZE + 16, 8)?;
        (0..count).map(|index| self.field(id, index)).collect()
    }

    fn field(&self, id: usize, index: usize) -> Option<GoField> {
        let entry = self.pointer(id + HEADER_SIZE + 8)? + index * FIELD_SIZE;
        let name = self.pointer(entry)?;
        let flags = self.data[name];
        let (text, end) = self.string(name + 1)?;
        let tag = if flags & HAS_TAG != 0 {
            self.string(end)?.0
        } else {
            ""
        };
        Some(GoField {
            name: text.to_owned(),
            is_embedded: flags & IS_EMBEDDED != 0,
            tag: tag.to_owned(),
            of_type: self.pointer(entry + 8)?,
        })
    }
}

//! The replacement for the vDSO, and how it gets into a program.
//!
//! The vDSO (virtual dynamic shared object) is a small library that the kernel maps into each
//! process, so that reading the time takes no system call. Go, glibc and musl all find it through
//! the auxiliary vector, a list of facts that the kernel puts on a new program's stack. At each
//! `exec`, before the program's first instruction, the tracer makes the program map our library,
//! with the clock's page right behind it. It then changes the vector to name that library. The
//! library is built here: three functions in assembly, inside the least that an ELF file must have.

#![allow(unsafe_code)]

use std::{arch::global_asm, ffi::CStr, sync::LazyLock};

use nix::{
    errno::Errno,
    sys::signal::{SIGSTOP, kill},
};

use super::{
    page::{NANOS_PER_READING, PAGE_BYTES, VIRTUAL_CLOCKS, WALL_CLOCKS},
    tracee::{MissedStop, Registers, Tracee},
};

// This code is only ever copied, so it is assembled as data.
global_asm!(
    ".pushsection .rodata",
    ".globl kubestage_vdso_clock_gettime, kubestage_vdso_gettimeofday, kubestage_vdso_time, kubestage_vdso_end",
    "kubestage_vdso_clock_gettime:",
    "    cmp edi, 31",
    "    ja 3f",
    "    mov eax, {virtual_clocks}",
    "    bt eax, edi",
    "    jnc 3f",
    "    call 7f",
    "    mov edx, {wall_clocks}",
    "    bt edx, edi",
    "    jnc 2f",
    "    add rax, [rcx + 8]",
    "2:  call 8f",
    "    mov [rsi], rax",
    "    mov [rsi + 8], rdx",
    "    xor eax, eax",
    "    ret",
    // A clock of CPU time is left to the kernel.
    "3:  mov eax, {clock_gettime}",
    "    syscall",
    "    ret",
    "kubestage_vdso_gettimeofday:",
    "    test rsi, rsi",
    "    jz 4f",
    "    mov qword ptr [rsi], 0",
    "4:  test rdi, rdi",
    "    jz 5f",
    "    call 7f",
    "    add rax, [rcx + 8]",
    "    call 8f",
    "    mov [rdi], rax",
    "    mov eax, edx",
    "    xor edx, edx",
    "    mov ecx, 1000",
    "    div ecx",
    "    mov [rdi + 8], rax",
    "5:  xor eax, eax",
    "    ret",
    "kubestage_vdso_time:",
    "    call 7f",
    "    add rax, [rcx + 8]",
    "    call 8f",
    "    test rdi, rdi",
    "    jz 6f",
    "    mov [rdi], rax",
    "6:  ret",
    // Leaves the next page's address in rcx, and a reading of the monotonic clock in rax.
    "7:  lea rcx, [rip]",
    "    or rcx, {page_mask}",
    "    inc rcx",
    "    mov eax, {reading}",
    "    lock xadd [rcx], rax",
    "    ret",
    // Splits the nanoseconds in rax into seconds, in rax, and the rest, in rdx.
    "8:  xor edx, edx",
    "    mov ecx, 1000000000",
    "    div rcx",
    "    ret",
    "kubestage_vdso_end:",
    ".popsection",
    virtual_clocks = const VIRTUAL_CLOCKS,
    wall_clocks = const WALL_CLOCKS,
    clock_gettime = const libc::SYS_clock_gettime,
    page_mask = const PAGE_BYTES - 1,
    reading = const NANOS_PER_READING,
);

unsafe extern "C" {
    static kubestage_vdso_clock_gettime: u8;
    static kubestage_vdso_gettimeofday: u8;
    static kubestage_vdso_time: u8;
    static kubestage_vdso_end: u8;
}

/// Where each part of the library starts.
const DYNAMIC: u64 = 0x100;
const HASH: u64 = 0x200;
const SYMBOLS: u64 = 0x240;
const SYMBOL_VERSIONS: u64 = 0x2c0;
const VERSIONS: u64 = 0x2e0;
const STRINGS: u64 = 0x340;
const CODE: u64 = 0x400;
/// A place for the path of the clock's page, while it is opened.
const PATH: u64 = 0x600;

/// The two bytes of the `syscall` instruction, as the low end of a word.
const SYSCALL_INSTRUCTION: u64 = 0x050f;

/// The bytes of an ELF file, written field by field.
#[derive(Default)]
struct Elf(Vec<u8>);

impl Elf {
    fn at(&mut self, offset: u64) -> &mut Self {
        self.0.resize(offset as usize, 0);
        self
    }

    /// Adds numbers of `width` bytes each.
    fn put(&mut self, width: usize, numbers: &[u64]) -> &mut Self {
        self.0.extend(
            numbers
                .iter()
                .flat_map(|number| number.to_le_bytes().into_iter().take(width)),
        );
        self
    }
}

/// The smallest shared library that the loaders of Go, glibc and musl accept. elf(5) names the
/// fields.
static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let start = &raw const kubestage_vdso_clock_gettime;
    let offset = |label: *const u8| (label.addr() - start.addr()) as u64;
    let functions = [
        ("__vdso_clock_gettime", 0),
        (
            "__vdso_gettimeofday",
            offset(&raw const kubestage_vdso_gettimeofday),
        ),
        ("__vdso_time", offset(&raw const kubestage_vdso_time)),
    ];
    // SAFETY: the two labels enclose the code above, which is constant.
    let code = unsafe {
        std::slice::from_raw_parts(start, offset(&raw const kubestage_vdso_end) as usize)
    };
    let strings =
        "\0linux-vdso.so.1\0LINUX_2.6\0__vdso_clock_gettime\0__vdso_gettimeofday\0__vdso_time\0";
    let string = |name: &str| strings.find(name).expect("each name is in the table") as u64;

    let mut elf = Elf(b"\x7fELF\x02\x01\x01".to_vec());
    elf.at(16)
        .put(2, &[libc::ET_DYN.into(), libc::EM_X86_64.into()])
        .put(4, &[1]);
    // No entry point and no sections, but two program headers.
    elf.put(8, &[0, 64, 0])
        .put(4, &[0])
        .put(2, &[64, 56, 2, 64, 0, 0]);
    elf.put(4, &[libc::PT_LOAD.into(), (libc::PF_R | libc::PF_X).into()]);
    elf.put(8, &[0, 0, 0, PAGE_BYTES, PAGE_BYTES, PAGE_BYTES]);
    elf.put(4, &[libc::PT_DYNAMIC.into(), libc::PF_R.into()]);
    elf.put(
        8,
        &[DYNAMIC, DYNAMIC, DYNAMIC, HASH - DYNAMIC, HASH - DYNAMIC, 8],
    );

    // DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SYMENT and DT_SONAME; then DT_VERSYM, DT_VERDEF
    // and DT_VERDEFNUM.
    elf.at(DYNAMIC).put(
        8,
        &[
            4,
            HASH,
            5,
            STRINGS,
            6,
            SYMBOLS,
            10,
            strings.len() as u64,
            11,
            24,
            14,
            1,
        ],
    );
    elf.put(
        8,
        &[
            0x6fff_fff0,
            SYMBOL_VERSIONS,
            0x6fff_fffc,
            VERSIONS,
            0x6fff_fffd,
            2,
        ],
    );
    // One bucket, whose chain goes through symbols 1, 2 and 3.
    elf.at(HASH).put(4, &[1, 4, 1, 0, 2, 3, 0]);
    elf.at(SYMBOLS + 24);
    for (name, offset) in functions {
        // A global function in some section.
        elf.put(4, &[string(name)])
            .put(1, &[0x12, 0])
            .put(2, &[1])
            .put(8, &[CODE + offset, 0]);
    }
    elf.at(SYMBOL_VERSIONS).put(2, &[0, 2, 2, 2]);
    // Version 1 is the library's own name, and version 2 is LINUX_2.6. Each has the ELF hash of its
    // name.
    elf.at(VERSIONS)
        .put(2, &[1, 1, 1, 1])
        .put(4, &[0x0dee_bfa1, 20, 28, string("linux-vdso"), 0]);
    elf.put(2, &[1, 0, 2, 1])
        .put(4, &[0x03ae_75f6, 20, 0, string("LINUX_2.6"), 0]);
    elf.at(STRINGS).0.extend(strings.bytes());
    elf.at(CODE).0.extend(code);
    elf.at(PATH);
    elf.0
});

/// Gives the replacement to a process that is stopped at its `exec`, and leaves it stopped.
///
/// If the page cannot be mapped from `page_path`, as after a `chroot`, the process gets no vDSO at
/// all. It then asks the kernel for the time, and the tracer answers, which is slower but just as
/// correct.
pub(super) fn install(tracee: Tracee, page_path: &CStr) -> nix::Result<()> {
    let mask = tracee.block_signals()?;
    let missed = MissedStop::default();
    tracee.run_to_syscall_stop(&missed)?;
    let registers = tracee.registers()?;
    if let Some(entry) = find_vector_entry(tracee, registers.rsp)? {
        // For a moment, the program's first instruction is `syscall`.
        let instruction = tracee.peek(registers.rip)?;
        tracee.poke(registers.rip, instruction & !0xffff | SYSCALL_INSTRUCTION)?;
        match map(tracee, &registers, page_path, &missed) {
            Ok(address) => tracee.poke(entry + 8, address)?,
            Err(_) => tracee.poke(entry, libc::AT_IGNORE)?,
        }
        tracee.poke(registers.rip, instruction)?;
        tracee.set_registers(&registers)?;
    }
    if missed.get() {
        kill(tracee.pid(), SIGSTOP)?;
    }
    tracee.set_signal_mask(mask)
}

/// The address of `AT_SYSINFO_EHDR`, the entry of the auxiliary vector that names the vDSO.
///
/// A new stack holds the number of arguments, their pointers and a null, the environment's pointers
/// and a null, and then the vector's pairs of key and value.
fn find_vector_entry(tracee: Tracee, stack: u64) -> nix::Result<Option<u64>> {
    let argument_count = tracee.peek(stack)?;
    let mut address = stack + 8 * (argument_count + 2);
    while tracee.peek(address)? != 0 {
        address += 8;
    }
    address += 8;
    loop {
        match tracee.peek(address)? {
            libc::AT_NULL => return Ok(None),
            libc::AT_SYSINFO_EHDR => return Ok(Some(address)),
            _ => address += 16,
        }
    }
}

/// Makes the process map the library and the clock's page, one after the other, and gives the
/// library's address.
fn map(
    tracee: Tracee,
    registers: &Registers,
    page_path: &CStr,
    missed: &MissedStop,
) -> nix::Result<u64> {
    let call = |number: i64, arguments: &[u64]| tracee.inject(registers, number, arguments, missed);
    let writable = (libc::PROT_READ | libc::PROT_WRITE) as u64;
    let private = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64;
    let shared = (libc::MAP_SHARED | libc::MAP_FIXED) as u64;
    let image = [&LIBRARY, page_path.to_bytes_with_nul()].concat();
    if image.len() as u64 > PAGE_BYTES {
        return Err(Errno::ENAMETOOLONG);
    }

    let address = call(
        libc::SYS_mmap,
        &[0, 2 * PAGE_BYTES, writable, private, u64::MAX, 0],
    )?;
    tracee.write(address, &image)?;
    call(
        libc::SYS_mprotect,
        &[
            address,
            PAGE_BYTES,
            (libc::PROT_READ | libc::PROT_EXEC) as u64,
        ],
    )?;
    let page = call(libc::SYS_open, &[address + PATH, libc::O_RDWR as u64])?;
    let mapped = call(
        libc::SYS_mmap,
        &[address + PAGE_BYTES, PAGE_BYTES, writable, shared, page, 0],
    );
    call(libc::SYS_close, &[page])?;
    mapped.map(|_| address)
}

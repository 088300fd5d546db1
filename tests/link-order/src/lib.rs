//! Puts a breakpoint on each function listed in the file `$TRACE_FUNCTIONS`. The first call removes it, and
//! appends the function's line to `$TRACE_CALLED`. A line is an address in hexadecimal, as in a linker's map.
#![cfg(all(target_os = "linux", target_arch = "x86_64", not(test)))]

use std::{
    collections::BTreeMap,
    env,
    ffi::c_int,
    fs::{self, File},
    io::Write,
    sync::OnceLock,
};

const INT3: u8 = 0xcc;
const PAGE: usize = 4096;

struct Trace {
    /// By address in memory: the byte that the breakpoint replaced, and the line to append.
    functions: BTreeMap<usize, (u8, String)>,
    called: File,
}

static TRACE: OnceLock<Trace> = OnceLock::new();

#[used]
// SAFETY: the loader calls what is in this section once, before the program starts.
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = begin;

extern "C" fn begin() {
    let file = |variable: &str| env::var_os(variable).expect(variable);
    // SAFETY: it has no preconditions. The program's headers are in its first page.
    let origin = unsafe { libc::getauxval(libc::AT_PHDR) } as usize & !(PAGE - 1);
    let set_breakpoint = |line: &str| {
        let address = origin + usize::from_str_radix(line, 16).unwrap();
        let anything = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        // SAFETY: the address is that of one of the program's functions, none of which runs yet.
        let replaced = unsafe {
            assert_eq!(libc::mprotect((address & !(PAGE - 1)) as _, PAGE, anything), 0);
            (address as *mut u8).replace(INT3)
        };
        (address, (replaced, format!("{line}\n")))
    };
    TRACE.get_or_init(|| Trace {
        functions: fs::read_to_string(file("TRACE_FUNCTIONS")).unwrap().lines().map(set_breakpoint).collect(),
        called: File::options().create(true).append(true).open(file("TRACE_CALLED")).unwrap(),
    });
    // SAFETY: zeroes are a valid action, and the handler has the type that SA_SIGINFO asks for.
    unsafe {
        let (sa_sigaction, sa_flags) = (on_breakpoint as *const () as usize, libc::SA_SIGINFO);
        let action = libc::sigaction { sa_sigaction, sa_flags, ..std::mem::zeroed() };
        assert_eq!(libc::sigaction(libc::SIGTRAP, &action, std::ptr::null_mut()), 0);
    }
}

/// A signal handler, so it neither allocates nor locks.
extern "C" fn on_breakpoint(_: c_int, _: *mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    let (trace, next) = (TRACE.get().unwrap(), &mut context.uc_mcontext.gregs[libc::REG_RIP as usize]);
    *next -= 1;
    let (replaced, line) = &trace.functions[&(*next as usize)];
    // SAFETY: `begin` made the page writable. Threads that race here write the same byte.
    unsafe { (*next as *mut u8).write_volatile(*replaced) };
    (&trace.called).write_all(line.as_bytes()).unwrap();
}

//! The system calls that a sandbox refuses, because they would reach past its namespaces.

use std::io;

/// The filter, as the bytes that the kernel takes.
#[cfg(target_os = "linux")]
pub(super) fn filter() -> io::Result<Vec<u8>> {
    use seccompiler::SeccompCmpOp::{Eq, MaskedEq};
    use seccompiler::{BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule};

    /// On x86-64, each call has a second number with this bit.
    const X32: i64 = 0x4000_0000;
    const X32_IOCTL: i64 = X32 + 514;
    const SOCKET_TYPE: u64 = 0xf;
    let compile = || -> Result<BpfProgram, seccompiler::BackendError> {
        let when = |argument, operator, value: i32| {
            SeccompRule::new(vec![SeccompCondition::new(
                argument,
                SeccompCmpArgLen::Dword,
                operator,
                value.cast_unsigned().into(),
            )?])
        };
        let types_into_terminal = || Ok(vec![when(1, Eq, libc::TIOCSTI as i32)?, when(1, Eq, libc::TIOCLINUX as i32)?]);
        let refused = [
            // A socket file leads to whatever serves it, such as Docker, also through a read-only mount.
            (libc::SYS_socket, vec![when(0, Eq, libc::AF_UNIX)?, when(0, Eq, libc::AF_VSOCK)?]),
            // One end of such a pair can be pointed at a socket file.
            (
                libc::SYS_socketpair,
                vec![
                    when(1, MaskedEq(SOCKET_TYPE), libc::SOCK_DGRAM)?,
                    when(1, MaskedEq(SOCKET_TYPE), libc::SOCK_RAW)?,
                ],
            ),
            // A ring opens sockets without a call that a filter could see.
            (libc::SYS_io_uring_setup, Vec::new()),
            (libc::SYS_keyctl, Vec::new()),
            (libc::SYS_ioctl, types_into_terminal()?),
        ];
        let both_numbers = refused.into_iter().flat_map(|(call, rules)| [(call + X32, rules.clone()), (call, rules)]);
        let rules = both_numbers.chain([(X32_IOCTL, types_into_terminal()?)]).collect();
        let refusal = SeccompAction::Errno(libc::EPERM.cast_unsigned());
        SeccompFilter::new(rules, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
    };
    let steps = compile().map_err(io::Error::other)?;
    Ok(steps
        .iter()
        .flat_map(|step| [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat())
        .collect())
}

#[cfg(not(target_os = "linux"))]
pub(super) fn filter() -> io::Result<Vec<u8>> {
    Err(io::Error::other("qport has a sandbox only on Linux; use a Linux container or machine"))
}

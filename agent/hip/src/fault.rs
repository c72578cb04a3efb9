//! A layer over any back end that misbehaves in one chosen way, to prove that a case can fail.
#![allow(non_snake_case)]

use crate::calls::*;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The call does nothing and reports success.
    Drop(Call),
    /// Where the call would give `real`, it gives `told`.
    Lie { call: Call, real: Status, told: Status },
    /// The call succeeds with a wrong value. See [`Output`] for the calls that can.
    Corrupt(Call),
}

pub(crate) struct Faulty {
    pub inner: &'static dyn Calls,
    pub fault: Fault,
}

/// The value that a call wrote for its caller.
enum Output {
    Bytes(*mut u8),
    Size(*mut usize),
    None,
}

macro_rules! output {
    (hipMemcpy, $to:ident, $from:ident, $bytes:ident, $kind:ident) => {
        match $kind == cubecl_hip_sys::hipMemcpyKind_hipMemcpyDeviceToHost && $bytes > 0 {
            true => Output::Bytes($to.cast()),
            false => Output::None,
        }
    };
    (hipFuncGetAttributes, $attributes:ident, $function:ident) => {
        Output::Size(
            $attributes.wrapping_byte_add(std::mem::offset_of!(hipFuncAttributes, constSizeBytes)).cast(),
        )
    };
    (hipTexRefGetAddress, $address:ident, $texture:ident) => {
        Output::Size($address.cast())
    };
    ($($other:ident),*) => {
        Output::None
    };
}

impl Faulty {
    fn intercept(&self, made: Call, output: Output, forward: impl FnOnce() -> Status) -> Status {
        match self.fault {
            Fault::Drop(call) if call == made => Status::SUCCESS,
            Fault::Lie { call, real, told } if call == made => match forward() {
                status if status == real => told,
                status => status,
            },
            Fault::Corrupt(call) if call == made => forward().and_then(|| {
                // SAFETY: the call succeeded, so it has just written this host memory itself.
                unsafe {
                    match output {
                        Output::Bytes(first) => *first ^= 1,
                        Output::Size(size) => *size ^= 1,
                        Output::None => {}
                    }
                }
                Status::SUCCESS
            }),
            Fault::Drop(_) | Fault::Lie { .. } | Fault::Corrupt(_) => forward(),
        }
    }
}

macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*) since $major:literal $minor:literal;)*) => {
        impl Calls for Faulty {
            $(unsafe fn $name(&self, $($argument: $type),*) -> Status {
                // SAFETY: the caller's contract is that of the inner call.
                let forward = || unsafe { self.inner.$name($($argument),*) };
                self.intercept(Call::$name, output!($name $(, $argument)*), forward)
            })*
        }
    };
}
with_calls!(forward);

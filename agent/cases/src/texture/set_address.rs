use hipfarm_hip::{Buffer, TextureReference};

use crate::harness::prelude::*;

/// Gives `body` the reference `tex` of a newly loaded module, and one float to bind it to.
fn with_texture(gpu: &Gpu, body: impl FnOnce(TextureReference, Buffer<f32>) -> Checked) -> Checked {
    gpu.skip_unless(gpu.supports_images()?, "the device has no image support")?;
    gpu.free_null()?;
    let module = gpu.load_module(&kernels::texture::MODULE)?;
    body(module.texture_reference(c"tex")?, gpu.buffer(1)?)
}

/// A reference gives back the address that it was bound to.
#[case("Unit_hipTexRefSetAddress_Basic", catches = Catches(Fault::Corrupt(Call::hipTexRefGetAddress), "bound is"))]
fn basic(gpu: &Gpu) -> Checked {
    with_texture(gpu, |texture, buffer| {
        expect_status!(texture.set_address(Some(&mut 0), &buffer, buffer.bytes()), Status::SUCCESS);
        let bound = texture.address()?;
        check!(bound, 1..);
        check_eq!(bound, buffer.address());
        Ok(())
    })
}

const REFUSES_BINDING: Catches = Catches(
    Fault::Lie { call: Call::hipTexRefSetAddress, real: Status::SUCCESS, told: Status::INVALID_VALUE },
    "hipTexRefSetAddress returned hipErrorInvalidValue, expected hipSuccess",
);

const KNOWN_ON_AMD: &[KnownFailure] = &[
    KnownFailure {
        platform: Platform::Amd,
        before: Version(6, 4, 0),
        section: "offset is null",
        crashes: true,
        reason: "HIP 6.3 writes through a null offset",
    },
    KnownFailure {
        platform: Platform::Amd,
        before: Version(6, 5, 0),
        section: "size is 0",
        crashes: false,
        reason: "HIP up to 6.4 refuses a size of 0",
    },
];

/// The offset is optional, and the range may be empty.
#[case("Unit_hipTexRefSetAddress_Positive", catches = REFUSES_BINDING, known = KNOWN_ON_AMD)]
fn optional_arguments(gpu: &Gpu) -> Checked {
    gpu.section("offset is null", || {
        with_texture(gpu, |texture, buffer| texture.set_address(None, &buffer, buffer.bytes()).succeeds())
    });
    gpu.section("size is 0", || {
        with_texture(gpu, |texture, buffer| texture.set_address(Some(&mut 0), &buffer, 0).succeeds())
    });
    Ok(())
}

/// A null reference is refused, by each vendor with its own error.
#[case(
    "Unit_hipTexRefSetAddress_Negative",
    catches = Catches(Fault::Drop(Call::hipTexRefSetAddress), "hipTexRefSetAddress returned hipSuccess, expected"),
)]
fn null_reference(gpu: &Gpu) -> Checked {
    let refusal = match gpu.platform() {
        Platform::Amd | Platform::Simulated => Status::INVALID_VALUE,
        Platform::Nvidia => Status::INVALID_RESOURCE_HANDLE,
    };
    with_texture(gpu, |_, buffer| {
        expect_status!(
            gpu.null_texture_reference().set_address(Some(&mut 0), &buffer, buffer.bytes()),
            refusal
        );
        Ok(())
    })
}

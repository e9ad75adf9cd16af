//! Safe forms of the GL calls that the runtime makes.

use glow::{HasContext, ProgramBinary, UniformLocation};
use kerneline_ir::{Scalar, Type};

use super::{Context, Object};
use crate::runtime::{Error, Result};

/// A context that is current.
#[derive(Clone, Copy)]
pub(in crate::runtime) struct Current<'a> {
    pub context: &'a Context,
}

/// A kind of numbered buffer binding.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(from = "bool", into = "bool")]
#[repr(u32)]
pub(in crate::runtime) enum Slot {
    Storage = glow::SHADER_STORAGE_BUFFER,
    Uniform = glow::UNIFORM_BUFFER,
}

/// A cache entry tells the two apart by `is_uniform_block`.
impl From<bool> for Slot {
    fn from(is_uniform_block: bool) -> Self {
        if is_uniform_block { Self::Uniform } else { Self::Storage }
    }
}

impl From<Slot> for bool {
    fn from(slot: Slot) -> Self {
        slot == Slot::Uniform
    }
}

impl Current<'_> {
    pub(super) fn gl(&self) -> &glow::Context {
        &self.context.gl
    }

    /// Reports the first error since the last check, and clears the rest.
    pub fn check(self) -> Result<()> {
        // A lost context may go on reporting for ever.
        let codes = std::iter::repeat_with(|| unsafe { self.gl().get_error() }).take(8);
        let codes: Vec<u32> = codes.take_while(|&code| code != glow::NO_ERROR).collect();
        // Before ES 3.2 and GL 4.5, no error code tells of a reset.
        let reset = self.context.entry_points.reset_status.map_or(0, |status| unsafe { status() });
        self.context.lost.set(reset != glow::NO_ERROR || codes.contains(&glow::CONTEXT_LOST));
        match codes.first() {
            _ if self.context.lost.get() => Err(Error::ContextLost),
            None => Ok(()),
            Some(&glow::OUT_OF_MEMORY) => Err(Error::OutOfMemory),
            Some(code) => Err(Error::Driver(format!("GL error {code:#06x}"))),
        }
    }

    pub fn text(self, name: u32) -> String {
        unsafe { self.gl().get_parameter_string(name) }
    }

    pub fn limit(self, name: u32) -> u64 {
        // Some drivers report 2^32 - 1 and more as a negative number.
        u64::try_from(unsafe { self.gl().get_parameter_i64(name) }).unwrap_or(u32::MAX.into())
    }

    pub fn limit_by_axis(self, name: u32) -> [u32; 3] {
        [0, 1, 2].map(|axis| unsafe { self.gl().get_parameter_indexed_i32(name, axis) } as u32)
    }

    /// A buffer that holds `bytes`.
    pub fn create_buffer(self, bytes: &[u8]) -> Result<glow::Buffer> {
        let gl = self.gl();
        let buffer = unsafe { gl.create_buffer() }.map_err(|why| self.failure(why))?;
        // A buffer without storage can't be bound, and a `vec4` is the widest access.
        let bytes = if bytes.is_empty() { &[0; 16] } else { bytes };
        unsafe {
            gl.bind_buffer(glow::COPY_WRITE_BUFFER, Some(buffer));
            gl.buffer_data_u8_slice(glow::COPY_WRITE_BUFFER, bytes, glow::STATIC_DRAW);
        }
        self.adopt(Object::Buffer(buffer), self.check()).map(|()| buffer)
    }

    pub fn write_buffer(self, buffer: glow::Buffer, offset: u32, bytes: &[u8]) -> Result<()> {
        unsafe {
            self.gl().bind_buffer(glow::COPY_WRITE_BUFFER, Some(buffer));
            self.gl().buffer_sub_data_u8_slice(glow::COPY_WRITE_BUFFER, offset as i32, bytes);
        }
        self.check()
    }

    /// Fills `bytes` by mapping a copy, since ES has no `glGetBufferSubData`. NVIDIA's driver moves a
    /// buffer that is itself mapped to the host's memory, where later launches are many times slower.
    pub fn read_buffer(self, buffer: glow::Buffer, offset: u32, bytes: &mut [u8]) -> Result<()> {
        let (gl, from, to) = (self.gl(), glow::COPY_READ_BUFFER, glow::COPY_WRITE_BUFFER);
        let Ok(length @ 1..) = i32::try_from(bytes.len()) else { return self.check() };
        let copy = unsafe { gl.create_buffer() }.map_err(|why| self.failure(why))?;
        // SAFETY: a mapping that succeeds has the length that was asked for.
        let is_read = unsafe {
            gl.bind_buffer(from, Some(buffer));
            gl.bind_buffer(to, Some(copy));
            gl.buffer_data_size(to, length, glow::STREAM_READ);
            gl.copy_buffer_sub_data(from, to, offset as i32, 0, length);
            let mapped = gl.map_buffer_range(to, 0, length, glow::MAP_READ_BIT);
            let is_read = !mapped.is_null() && {
                bytes.copy_from_slice(std::slice::from_raw_parts(mapped, bytes.len()));
                self.unmap(to)
            };
            gl.delete_buffer(copy);
            is_read
        };
        if is_read { self.check() } else { Err(self.failure("a buffer can't be read".into())) }
    }

    /// Returns false if the contents were lost while they were mapped.
    fn unmap(self, target: u32) -> bool {
        let Some(unmap) = self.context.entry_points.unmap_buffer else {
            unsafe { self.gl().unmap_buffer(target) };
            return true;
        };
        unsafe { unmap(target) != 0 }
    }

    /// Copies 32-bit words from one buffer and word to another.
    pub fn copy_words(self, from: (glow::Buffer, u32), to: (glow::Buffer, u32), count: u32) {
        let (gl, read, write) = (self.gl(), glow::COPY_READ_BUFFER, glow::COPY_WRITE_BUFFER);
        let [source, target, length] = [from.1, to.1, count].map(|words| 4 * words as i32);
        unsafe {
            gl.bind_buffer(read, Some(from.0));
            gl.bind_buffer(write, Some(to.0));
            gl.copy_buffer_sub_data(read, write, source, target, length);
        }
    }

    /// Compiles and links a compute shader.
    pub fn link(self, glsl: &str) -> Result<glow::Program> {
        let gl = self.gl();
        unsafe {
            let shader = gl.create_shader(glow::COMPUTE_SHADER).map_err(|why| self.failure(why))?;
            gl.shader_source(shader, glsl);
            gl.compile_shader(shader);
            let program = match gl.get_shader_compile_status(shader) {
                false => Err(self.refusal(gl.get_shader_info_log(shader))),
                true => self.create_program(|program| {
                    gl.attach_shader(program, shader);
                    gl.program_binary_retrievable_hint(program, true);
                    gl.link_program(program);
                    gl.detach_shader(program, shader);
                }),
            };
            gl.delete_shader(shader);
            program
        }
    }

    /// Restores a program, unless the driver no longer takes the binary.
    pub fn load_binary(self, binary: &ProgramBinary) -> Option<glow::Program> {
        self.create_program(|program| unsafe { self.gl().program_binary(program, binary) }).ok()
    }

    pub fn binary(self, program: glow::Program) -> Option<ProgramBinary> {
        (self.limit(glow::NUM_PROGRAM_BINARY_FORMATS) > 0)
            .then(|| unsafe { self.gl().get_program_binary(program) })?
    }

    fn create_program(self, fill: impl FnOnce(glow::Program)) -> Result<glow::Program> {
        let gl = self.gl();
        let program = unsafe { gl.create_program() }.map_err(|why| self.failure(why))?;
        fill(program);
        let outcome = match unsafe { gl.get_program_link_status(program) } {
            true => self.check(),
            false => Err(self.refusal(unsafe { gl.get_program_info_log(program) })),
        };
        self.adopt(Object::Program(program), outcome).map(|()| program)
    }

    /// Records a new object, or deletes it if making it failed.
    pub(super) fn adopt(self, object: Object, outcome: Result<()>) -> Result<()> {
        self.context.objects.borrow_mut().insert(object);
        outcome.inspect_err(|_| self.context.release(object))
    }

    pub(super) fn failure(self, why: String) -> Error {
        self.check().err().unwrap_or(Error::Driver(why))
    }

    fn refusal(self, log: String) -> Error {
        self.check().err().unwrap_or_else(|| Error::Link(log.trim().into()))
    }

    /// `None` for a uniform that the program lacks or never reads.
    pub fn uniform_location(self, program: glow::Program, name: &str) -> Option<UniformLocation> {
        (!name.contains('\0')).then(|| unsafe { self.gl().get_uniform_location(program, name) })?
    }

    /// NVIDIA's driver validates a program anew even if it is in use, and asking is much cheaper.
    /// It must be asked, since the application may have used another. The application's own context
    /// may have a driver thread, for which a question would wait.
    #[inline]
    pub fn use_program(self, program: glow::Program) {
        let is_repeated = self.context.last_program.replace(Some(program)) == Some(program);
        let may_ask = is_repeated && self.context.headless.borrow().is_some();
        if !may_ask || self.program_in_use() != Some(program) {
            unsafe { self.gl().use_program(Some(program)) }
        }
    }

    #[inline]
    fn program_in_use(self) -> Option<glow::Program> {
        unsafe { self.gl().get_parameter_program(glow::CURRENT_PROGRAM) }
    }

    /// A program that is in use outlives its deletion.
    pub(super) fn leave_own_program(self) {
        let current = self.program_in_use();
        if current.is_some_and(|p| self.context.objects.borrow().contains(&Object::Program(p))) {
            unsafe { self.gl().use_program(None) }
        }
    }

    #[inline]
    pub fn bind(self, slot: Slot, binding: u32, buffer: glow::Buffer) {
        unsafe { self.gl().bind_buffer_base(slot as u32, binding, Some(buffer)) }
    }

    /// Binds less than any element takes, since a range can't be empty. So a runtime array has length 0.
    pub fn bind_as_empty(self, slot: Slot, binding: u32, buffer: glow::Buffer) {
        unsafe { self.gl().bind_buffer_range(slot as u32, binding, Some(buffer), 0, 1) }
    }

    /// Sets a uniform of the program in use to the given lanes, which are 32 bits wide.
    #[inline]
    pub fn set_uniform(self, location: &UniformLocation, ty: Type, lanes: &[u32]) {
        let (gl, at) = (self.gl(), Some(location));
        let (ints, floats): (&[i32], &[f32]) =
            (bytemuck::cast_slice(lanes), bytemuck::cast_slice(lanes));
        // SAFETY: glow derives the count from the slice's length.
        unsafe {
            match (ty.scalar, ty.columns, ty.rows) {
                // NVIDIA's driver takes a number sooner than a list of one.
                (Scalar::I32 | Scalar::Bool, _, 1) => gl.uniform_1_i32(at, ints[0]),
                (Scalar::I32 | Scalar::Bool, _, 2) => gl.uniform_2_i32_slice(at, ints),
                (Scalar::I32 | Scalar::Bool, _, 3) => gl.uniform_3_i32_slice(at, ints),
                (Scalar::I32 | Scalar::Bool, _, _) => gl.uniform_4_i32_slice(at, ints),
                (Scalar::U32, _, 1) => gl.uniform_1_u32(at, lanes[0]),
                (Scalar::U32, _, 2) => gl.uniform_2_u32_slice(at, lanes),
                (Scalar::U32, _, 3) => gl.uniform_3_u32_slice(at, lanes),
                (Scalar::U32, _, _) => gl.uniform_4_u32_slice(at, lanes),
                (_, 1, 1) => gl.uniform_1_f32(at, floats[0]),
                (_, 1, 2) => gl.uniform_2_f32_slice(at, floats),
                (_, 1, 3) => gl.uniform_3_f32_slice(at, floats),
                (_, 1, _) => gl.uniform_4_f32_slice(at, floats),
                (_, 2, 2) => gl.uniform_matrix_2_f32_slice(at, false, floats),
                (_, 2, 3) => gl.uniform_matrix_2x3_f32_slice(at, false, floats),
                (_, 2, _) => gl.uniform_matrix_2x4_f32_slice(at, false, floats),
                (_, 3, 2) => gl.uniform_matrix_3x2_f32_slice(at, false, floats),
                (_, 3, 3) => gl.uniform_matrix_3_f32_slice(at, false, floats),
                (_, 3, _) => gl.uniform_matrix_3x4_f32_slice(at, false, floats),
                (_, _, 2) => gl.uniform_matrix_4x2_f32_slice(at, false, floats),
                (_, _, 3) => gl.uniform_matrix_4x3_f32_slice(at, false, floats),
                (_, _, _) => gl.uniform_matrix_4_f32_slice(at, false, floats),
            }
        }
    }

    #[inline]
    pub fn dispatch(self, [x, y, z]: [u32; 3]) {
        unsafe { self.gl().dispatch_compute(x, y, z) }
    }

    /// Makes what dispatches wrote visible to all that follows, the application's drawing included.
    #[inline]
    pub fn barrier(self) {
        unsafe { self.gl().memory_barrier(glow::ALL_BARRIER_BITS) }
    }

    pub fn finish(self) -> Result<()> {
        unsafe { self.gl().finish() };
        self.check()
    }
}

//! Running a program with bindings that the caller chooses, as an application does with its shaders.

use std::collections::BTreeMap;

use kerneline_ir::Constant;

use super::artifact::Field;
use super::error::refuse;
use super::gl::{Entered, Slot};
use super::program::Origin;
use super::{Buffer, Program, Result, Texture};

/// A program with all that one dispatch of it needs.
#[derive(Clone, Debug)]
#[must_use]
pub struct Dispatch {
    program: Program,
    groups: [u32; 3],
    buffers: BTreeMap<(Slot, u32), Buffer>,
    /// By whether it is an image, and by its unit.
    textures: BTreeMap<(bool, u32), Texture>,
    uniforms: Vec<(String, Constant)>,
}

impl Dispatch {
    /// A dispatch of so many workgroups along x, y and z, with nothing bound.
    pub fn new(program: &Program, groups: [u32; 3]) -> Self {
        let (buffers, textures, uniforms) = Default::default();
        Self { program: program.clone(), groups, buffers, textures, uniforms }
    }

    /// Binds a storage buffer.
    pub fn storage(mut self, binding: u32, buffer: &Buffer) -> Self {
        self.buffers.insert((Slot::Storage, binding), buffer.clone());
        self
    }

    /// Binds a uniform block.
    pub fn block(mut self, binding: u32, buffer: &Buffer) -> Self {
        self.buffers.insert((Slot::Uniform, binding), buffer.clone());
        self
    }

    /// Binds a texture to an image unit.
    pub fn image(mut self, unit: u32, texture: &Texture) -> Self {
        self.textures.insert((true, unit), texture.clone());
        self
    }

    /// Binds a texture to a texture unit, with its [sampler](Texture::with_sampler).
    pub fn texture(mut self, unit: u32, texture: &Texture) -> Self {
        self.textures.insert((false, unit), texture.clone());
        self
    }

    /// Sets a uniform, such as `n`, `weights[2]` or `light.colour`, if the program reads it.
    pub fn uniform(mut self, name: &str, value: impl Into<Constant>) -> Self {
        self.uniforms.push((name.into(), value.into()));
        self
    }

    /// Starts the dispatch. What follows on the device sees its results.
    ///
    /// # Errors
    /// If a uniform has another type, a buffer or a texture doesn't suit its binding or is another
    /// device's, or the driver refuses.
    pub fn run(&self) -> Result<()> {
        let gl = self.bind()?;
        if let Some(Origin { artifact, step, status: Some(status) }) = &self.program.origin {
            artifact.steps[*step].status.into_iter().for_each(|binding| status.bind(*gl, binding));
        }
        for (&(is_image, unit), texture) in &self.textures {
            texture.bind(*gl, is_image, unit)?;
        }
        gl.dispatch(self.groups);
        gl.barrier();
        self.textures.keys().filter(|key| !key.0).for_each(|key| gl.unbind_sampler(key.1));
        gl.check()
    }

    fn bind(&self) -> Result<Entered<'_>> {
        let context = self.program.context();
        let gl = context.enter()?;
        gl.use_program(self.program.raw());
        for (&(slot, binding), buffer) in &self.buffers {
            if !buffer.is_in(context) {
                refuse!("the buffer at binding {binding} belongs to another device");
            }
            buffer.bind(*gl, slot, binding);
        }
        if let Some(((_, unit), _)) = self.textures.iter().find(|(_, it)| !it.is_in(context)) {
            refuse!("the texture on unit {unit} belongs to another device");
        }
        gl.check()?;
        if let Some(Origin { artifact, step, .. }) = &self.program.origin {
            // The text has lost its initializers, since ES has none.
            for (name, field) in &artifact.steps[*step].whole.uniforms {
                let default = &artifact.defaults[field.words()];
                if default.iter().any(|&word| word != 0)
                    && let Some(location) = gl.uniform_location(self.program.raw(), name)
                {
                    gl.set_uniform(&location, field.held(), default);
                }
            }
        }
        for (name, value) in &self.uniforms {
            let Some(location) = gl.uniform_location(self.program.raw(), name) else { continue };
            let (field, mut lanes) = (Field { ty: value.ty(), word: 0 }, [0; 16]);
            if field.width() > 1 {
                refuse!("uniform `{name}` has 64 bits, which only a uniform block can pass");
            }
            field.set(&mut lanes, value);
            gl.set_uniform(&location, field.held(), &lanes[field.words()]);
            if gl.check().is_err() {
                context.enter()?;
                refuse!("uniform `{name}` is not of type {}", value.ty());
            }
        }
        self.program.origin.iter().try_for_each(|origin| self.check_bound(origin))?;
        Ok(gl)
    }

    fn check_bound(&self, Origin { artifact, step, .. }: &Origin) -> Result<()> {
        let (step, mut words) = (&artifact.steps[*step], artifact.defaults.clone());
        step.check_groups(self.groups)?;
        for (name, value) in &self.uniforms {
            let fields = step.whole.uniforms.iter().filter(|(other, _)| other == name);
            let fitting = fields.filter(|(_, field)| field.ty == value.ty());
            fitting.for_each(|(_, field)| field.set(&mut words, value));
        }
        for unit in &step.units {
            let bound = self.textures.get(&(unit.is_image, unit.number));
            bound.map_or(Ok(()), |texture| unit.check(texture, &words))?;
        }
        step.needs.iter().try_for_each(|need| {
            let bound = self.buffers.get(&(need.slot, need.binding));
            bound.map_or(Ok(()), |buffer| need.check(&words, buffer.bytes()))
        })
    }
}

//! One specialization of a kernel, ready to launch.

use std::cell::RefCell;
use std::rc::Rc;

use kerneline_ir::text::Definition;

use super::arg::{Arg, Given};
use super::feed::{Feeding, Feeds};
use super::key::{Form, Key, lies_in};
use super::range::Ranges;
use crate::runtime::error::refuse;
use crate::runtime::{Pipeline, Result};

/// A [`Kernel`](super::Kernel), compiled for one kind of arguments. It never compiles again.
#[derive(Clone, Debug)]
pub struct Specialized(pub(super) Rc<Variant>);

#[derive(Debug)]
pub(super) struct Variant {
    pub definition: Definition,
    pub key: Key,
    pub feeds: Feeds,
    pub pipeline: Pipeline,
    /// The workgroup as written. `None` for a `forall`.
    pub workgroup: Option<[u32; 3]>,
    /// The key of the launch at hand.
    pub scratch: RefCell<Key>,
}

impl Specialized {
    /// As [`Kernel::launch`](super::Kernel::launch).
    ///
    /// # Errors
    /// Also if the arguments call for another specialization.
    #[inline]
    pub fn launch(&self, args: &[Arg]) -> Result<()> {
        self.0.check(args)?;
        self.0.launch(None, args)
    }

    /// As [`Kernel::launch_over`](super::Kernel::launch_over).
    ///
    /// # Errors
    /// Also if the arguments or the local range call for another specialization.
    pub fn launch_over(
        &self,
        global: &[usize],
        local: Option<&[usize]>,
        args: &[Arg],
    ) -> Result<()> {
        let ranges = Ranges::new(global, local, &self.0.pipeline.device.info)?;
        self.0.check(args)?;
        self.0.launch(Some(ranges), args)
    }

    /// The programs, and their GLSL.
    pub fn pipeline(&self) -> &Pipeline {
        &self.0.pipeline
    }
}

/// The group count of a kernel whose workgroup is as given, where `None` stands for a `forall`.
#[inline]
pub(super) fn groups(
    name: &str,
    workgroup: Option<[u32; 3]>,
    ranges: Option<Ranges>,
) -> Result<[u32; 3]> {
    match (workgroup, ranges) {
        (None, None) => Ok([1; 3]),
        (Some(workgroup), Some(ranges)) => ranges.groups(workgroup),
        (None, Some(_)) => refuse!("`{name}` has a `forall`, which sets its range: use `launch`"),
        (Some(_), None) => {
            refuse!("`{name}` has no `forall`, so it needs a range: use `launch_over`")
        }
    }
}

impl Variant {
    /// Launches with arguments that suit the key.
    #[inline]
    pub(super) fn launch(&self, ranges: Option<Ranges>, args: &[Arg]) -> Result<()> {
        let (signature, device) = (self.definition.signature(), &self.pipeline.device);
        let groups = groups(&signature.name, self.workgroup, ranges)?;
        let is_foreign = |arg: &Arg| match arg.0 {
            Given::Array(array) => !array.buffer().is_in(&device.context),
            Given::Texture(texture) => !texture.is_in(&device.context),
            Given::Value(_) => false,
        };
        if let Some(at) = args.iter().position(is_foreign) {
            refuse!("`{}` belongs to another device", signature.params[at].name);
        }
        self.pipeline.launch(&Feeding { feeds: &self.feeds, signature, args }, groups)?;
        device.count(|counters| &mut counters.launches);
        Ok(())
    }

    /// Takes arguments that have another key too, where this code is right for them.
    #[inline]
    fn check(&self, args: &[Arg]) -> Result<()> {
        let (signature, key) = (self.definition.signature(), &mut *self.scratch.borrow_mut());
        key.describe(signature, args, self.key.local)?;
        if *key == self.key {
            return Ok(());
        }
        if args.len() != self.key.forms.len() {
            refuse!(
                "`{}` was specialized for {} arguments, not {}",
                signature.name,
                self.key.forms.len(),
                args.len()
            );
        }
        let mut constants = &self.key.constants[..];
        for (at, (arg, form)) in args.iter().zip(&self.key.forms).enumerate() {
            let wanted = match (*form, arg.0) {
                (Form::Array(form), Given::Array(array)) => {
                    if (form.element, form.rank) != (array.element(), array.shape().len()) {
                        format!(
                            "{} in {} axes, and not {}",
                            form.element,
                            form.rank,
                            arg.describe()
                        )
                    } else if !lies_in(array, form.order) {
                        format!("{:?} order", form.order)
                    } else if !form.offset && array.offset() != 0 {
                        "an array that starts where its buffer does".into()
                    } else if form.overlap != key.overlap(at) {
                        "another overlap among the arrays".into()
                    } else {
                        continue;
                    }
                }
                (Form::Const(ty), Given::Value(value)) => match constants.strip_prefix(value.bytes)
                {
                    Some(rest) if ty == value.ty => {
                        constants = rest;
                        continue;
                    }
                    _ => "another constant".into(),
                },
                _ => continue,
            };
            refuse!("`{}` was specialized for {wanted}", signature.params[at].name);
        }
        Ok(())
    }
}

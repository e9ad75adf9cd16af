//! What a launch's arguments decide about the code: the key of a specialization.
//!
//! It is a few words for each argument, so its cost doesn't depend on the kernel's length.

use kerneline_ir::text::{
    ArrayOrder, ArrayParam, Element, Layout, Param, ParamKind, Signature, Specialization,
};
use kerneline_ir::{DataType, Type};

use super::arg::{Arg, Given};
use crate::runtime::error::refuse;
use crate::runtime::{NdArray, Order, Result, TextureKind};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Key {
    /// One for each argument.
    pub forms: Vec<Form>,
    /// The bytes of the `const` arguments.
    pub constants: Vec<u8>,
    /// The workgroup size that the launch asks for.
    pub local: Option<[u32; 3]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Form {
    Array(ArrayForm),
    /// Its format and its sampler change no code.
    Texture,
    Scalar(Type),
    Const(Type),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ArrayForm {
    pub element: Type,
    pub rank: usize,
    pub order: ArrayOrder,
    pub offset: bool,
    /// The first argument of those that overlap this one, directly or through others.
    pub overlap: Option<usize>,
}

impl Key {
    /// Becomes the key of a launch, in the memory that it has already.
    #[inline]
    pub(super) fn describe(
        &mut self,
        signature: &Signature,
        args: &[Arg],
        local: Option<[u32; 3]>,
    ) -> Result<()> {
        if args.len() > signature.params.len() {
            let (name, most) = (&signature.name, signature.params.len());
            refuse!("`{name}` takes {most} arguments, not {}", args.len());
        }
        self.forms.clear();
        self.constants.clear();
        self.local = local;
        for (param, arg) in signature.params.iter().zip(args) {
            self.forms.push(match (&param.kind, arg.0) {
                (ParamKind::Array(param), Given::Array(array)) => {
                    Form::Array(ArrayForm::new(param, array))
                }
                (ParamKind::Scalar(_), Given::Value(value)) => Form::Scalar(value.ty),
                (ParamKind::Const { .. }, Given::Value(value)) => {
                    self.constants.extend(value.bytes);
                    Form::Const(value.ty)
                }
                (ParamKind::Array(_), _) => {
                    refuse!("`{}` is an array, but was given {}", param.name, arg.describe())
                }
                (ParamKind::Texture { ty, mutable, .. }, _) => {
                    check_texture(param, ty, *mutable, arg, args)?;
                    Form::Texture
                }
                _ => refuse!("`{}` is a value, but was given {}", param.name, arg.describe()),
            });
        }
        // Comparing only the arrays that share a buffer keeps this linear.
        let counts = || arrays(args).map(|(_, array)| array.buffer().arguments());
        counts().for_each(|count| count.set(0));
        counts().for_each(|count| count.update(|count| count + 1));
        let sharing = || arrays(args).filter(|(_, array)| array.buffer().arguments().get() > 1);
        for (one, written) in sharing().filter(|&(at, _)| is_mutable(&signature.params[at])) {
            for (other, array) in sharing() {
                if one != other && written.may_overlap(array) {
                    self.join(one, other);
                }
            }
        }
        Ok(())
    }

    #[cold]
    fn join(&mut self, one: usize, other: usize) {
        let firsts = [one, other].map(|at| self.overlap(at).unwrap_or(at));
        for (at, form) in self.forms.iter_mut().enumerate() {
            if let Form::Array(form) = form
                && firsts.contains(&form.overlap.unwrap_or(at))
            {
                form.overlap = Some(firsts[0].min(firsts[1]));
            }
        }
    }

    pub(super) fn overlap(&self, arg: usize) -> Option<usize> {
        match self.forms[arg] {
            Form::Array(form) => form.overlap,
            _ => None,
        }
    }

    /// Adds what the arguments choose to what the options have.
    pub(super) fn specialize(
        &self,
        signature: &Signature,
        args: &[Arg],
        mut chosen: Specialization,
    ) -> Result<Specialization> {
        chosen.workgroup = self.local;
        let mut deciders = vec!["the options"; signature.types.len()];
        let mut loose = Vec::new();
        for ((param, form), arg) in signature.params.iter().zip(&self.forms).zip(args) {
            let name = &param.name;
            match (&param.kind, *form, arg.0) {
                (ParamKind::Array(declared), ..) if declared.element == Element::Struct => {
                    refuse!(
                        "`{name}` holds structs, which an `NdArray` can't: use `Device::compile`, and bind a buffer"
                    );
                }
                (ParamKind::Array(declared), Form::Array(form), _) => {
                    if form.rank != declared.axes.len() {
                        refuse!(
                            "`{name}` has {} axes, but was given {}",
                            declared.axes.len(),
                            arg.describe()
                        );
                    }
                    let ArrayForm { order, offset, overlap, .. } = form;
                    let mut layout = Layout::default();
                    (layout.order, layout.offset, layout.overlaps) =
                        (order, offset, overlap.is_some());
                    chosen.layouts.insert(name.clone(), layout);
                    if infer(signature, declared.element, form.element, &mut chosen)
                        && let Element::Generic { param, .. } = declared.element
                    {
                        deciders[param] = name;
                    }
                    let wanted = resolve(signature, declared.element, &chosen);
                    if wanted != form.element {
                        let why = match declared.element {
                            Element::Fixed(_) | Element::Struct => String::new(),
                            Element::Generic { param, .. } => format!(
                                " (`{}` comes from {})",
                                signature.types[param].name, deciders[param]
                            ),
                        };
                        refuse!("`{name}` holds {wanted}{why}, but was given {}", arg.describe());
                    }
                }
                (&ParamKind::Const { ty, .. }, _, Given::Value(value)) => {
                    chosen.consts.insert(name.clone(), value.to_constant());
                    loose.push((ty, value.ty));
                }
                (&ParamKind::Scalar(ty), Form::Scalar(given), _) => loose.push((ty, given)),
                _ => {}
            }
        }
        // Values convert, so they decide a type only where no array does.
        for (declared, given) in loose {
            infer(signature, declared, given, &mut chosen);
        }
        Ok(chosen)
    }
}

impl ArrayForm {
    /// The declared layout if the array has it, and otherwise the most special one that it has.
    #[inline]
    fn new(param: &ArrayParam, array: &NdArray) -> Self {
        let orders = [param.layout.order, ArrayOrder::C, ArrayOrder::Fortran];
        Self {
            element: array.element(),
            rank: array.shape().len(),
            order: orders
                .into_iter()
                .find(|&order| lies_in(array, order))
                .unwrap_or(ArrayOrder::Strided),
            offset: param.layout.offset || array.offset() != 0,
            overlap: None,
        }
    }
}

#[inline]
pub(super) fn lies_in(array: &NdArray, order: ArrayOrder) -> bool {
    match order {
        ArrayOrder::C => array.is_contiguous(Order::C),
        ArrayOrder::Fortran => array.is_contiguous(Order::Fortran),
        _ => order == ArrayOrder::Strided,
    }
}

/// The arrays among the arguments, each with its position.
#[inline]
pub(super) fn arrays<'a>(args: &[Arg<'a>]) -> impl Iterator<Item = (usize, &'a NdArray)> {
    args.iter().enumerate().filter_map(|(at, arg)| match arg.0 {
        Given::Array(array) => Some((at, array)),
        Given::Texture(_) | Given::Value(_) => None,
    })
}

/// The code takes a written texture to be no other argument, and GL would let the two race.
fn check_texture(
    param: &Param,
    ty: &DataType,
    is_mutable: bool,
    arg: &Arg,
    args: &[Arg],
) -> Result<()> {
    let (name, DataType::Image(ty) | DataType::Sampler(ty)) = (&param.name, ty) else {
        unreachable!("the parameter is a texture")
    };
    let Some(kind) = TextureKind::of(ty) else {
        refuse!("`{name}` is of a kind of texture that the runtime can't bind")
    };
    let texture = match arg.0 {
        Given::Texture(texture) if texture.shape().kind == kind => texture,
        _ => refuse!("`{name}` is a {kind} texture, but was given {}", arg.describe()),
    };
    let is_same = |other: &&Arg| matches!(other.0, Given::Texture(other) if other.is(texture));
    if is_mutable && args.iter().filter(is_same).count() > 1 {
        refuse!("`{name}` is written, so no other argument may be the same texture");
    }
    Ok(())
}

fn is_mutable(param: &Param) -> bool {
    matches!(&param.kind, ParamKind::Array(array) if array.mutable)
}

/// Gives a type parameter the type that an argument implies, and says whether it was still open.
fn infer(
    signature: &Signature,
    declared: Element,
    given: Type,
    chosen: &mut Specialization,
) -> bool {
    let Element::Generic { param, lanes } = declared else { return false };
    let name = &signature.types[param].name;
    let is_open = !chosen.types.contains_key(name);
    chosen.types.entry(name.clone()).or_insert(if lanes == 1 {
        given
    } else {
        given.scalar.into()
    });
    is_open
}

fn resolve(signature: &Signature, declared: Element, chosen: &Specialization) -> Type {
    match declared {
        Element::Fixed(ty) => ty,
        Element::Struct => unreachable!("arrays of structs are refused first"),
        Element::Generic { param, lanes } => {
            let ty = chosen.types[&signature.types[param].name];
            if lanes == 1 { ty } else { Type::vector(ty.scalar, lanes) }
        }
    }
}

//! Gives every declaration a valid name that hides nothing in use.
//!
//! What a host can look up goes first, and keeps its name unless GLSL forbids it.

use std::borrow::Cow;
use std::sync::Arc;

use kerneline_ir::{ConstExpr, DataType, Kernel, Layout, Memory, MemoryData, Space, Struct};
use rustc_hash::{FxHashMap, FxHashSet};

use super::features::Target;
use super::reserved::{is_function, is_identifier, tidy};
use crate::dialect::WORKGROUP_SIZES;

/// The names that are in scope.
#[derive(Clone, Debug, Default)]
pub(super) struct Namespace {
    taken: FxHashSet<String>,
    /// The last number that was appended to each stem.
    suffixes: FxHashMap<String, usize>,
    /// Each name that was made, with its stem and that stem's earlier number, for leaving a scope.
    made: Vec<(String, Option<(String, usize)>)>,
    temporaries: usize,
}

impl Namespace {
    /// A free name that is as close to `wish` as can be.
    pub fn make(&mut self, wish: &str) -> String {
        let is_free = |name: &str| !self.taken.contains(name) && is_identifier(name);
        let is_plain = |name: &str| is_free(name) && !is_function(name);
        let (name, numbered) = if is_plain(wish) {
            (wish.to_owned(), None)
        } else {
            let stem = tidy(wish);
            if (wish.ends_with('_') || !is_identifier(wish)) && is_plain(&stem) {
                (stem, None)
            } else {
                let last = self.suffixes.get(&stem).copied().unwrap_or(0);
                let mut names = (last + 1..).map(|number| (number, format!("{stem}_{number}")));
                let (number, name) = names.find(|it| is_free(&it.1)).expect("numbers don't end");
                self.suffixes.insert(stem.clone(), number);
                (name, Some((stem, last)))
            }
        };
        self.taken.insert(name.clone());
        self.made.push((name.clone(), numbered));
        name
    }

    /// A name for a value that the source didn't name.
    pub fn temporary(&mut self) -> String {
        loop {
            let name = format!("t{}", self.temporaries);
            self.temporaries += 1;
            if !self.taken.contains(&name) {
                return self.make(&name);
            }
        }
    }

    /// A mark for [`Self::leave`].
    pub fn enter(&self) -> usize {
        self.made.len()
    }

    /// Frees the names that were made since a mark.
    pub fn leave(&mut self, mark: usize) {
        for (name, numbered) in self.made.drain(mark..).rev() {
            self.taken.remove(&name);
            self.suffixes.extend(numbered);
        }
    }
}

/// A global name.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
enum Global {
    Variable(Memory),
    Block(Memory),
    /// A member of a block without an instance name.
    Member(Memory, usize),
}

/// The names of all that is declared outside `main`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    globals: FxHashMap<Global, String>,
    /// Each struct type, after those that it contains.
    structs: Vec<Arc<Struct>>,
    /// The structs of each source name, with the names that they got. Hashing a struct would visit
    /// those inside it once for each path to them.
    struct_names: FxHashMap<String, Vec<(Arc<Struct>, String)>>,
    /// Whether the input was written for the target, and so proves its names valid.
    trusted: bool,
    pub(super) namespace: Namespace,
    /// The computed sizes of cooperative matrices. Two of those are the same type only by the same names.
    pub(super) sizes: Vec<(ConstExpr, String)>,
    /// The names that a host would look up but won't find, each with its declaration.
    pub lost: Vec<(Memory, String)>,
    /// The size of the shared variables as they are declared, which may be wider than in the source.
    pub shared_bytes: u32,
}

fn shared_bytes(kernel: &Kernel, declared: &[Memory]) -> u32 {
    let shared = declared.iter().map(|&it| &kernel[it]).filter(|it| it.space == Space::Shared);
    let bytes = shared.map(|data| Layout::of(data).size(&data.ty)).fold(0, u64::saturating_add);
    bytes.try_into().unwrap_or(u32::MAX)
}

/// The members of a block, and whether they are global names.
pub(crate) fn as_block(memory: &MemoryData) -> Option<(&Struct, bool)> {
    match (memory.space.block(), memory.ty.peel_arrays()) {
        (Some(block), (DataType::Struct(members), levels)) => {
            Some((members, block.anonymous && levels == 0))
        }
        _ => None,
    }
}

impl Names {
    /// `called` has the built-in functions and variables that the text uses.
    pub(super) fn new(
        kernel: &Kernel,
        declared: &[Memory],
        called: FxHashSet<&str>,
        target: &Target,
    ) -> Self {
        let (trusted, shared_bytes) = (target.is_native(), shared_bytes(kernel, declared));
        let mut names = Self { trusted, shared_bytes, ..Self::default() };
        names.namespace.taken.extend(called.iter().map(|&name| name.to_owned()));
        // ES forbids a global with the name of a built-in function, whether that is called or not.
        let may_hide = !target.version.es || target.is_native();
        let (visible, hidden): (Vec<_>, Vec<_>) =
            declared.iter().flat_map(|&memory| wishes(kernel, memory)).partition(|wish| wish.2);
        // Only its axis of `gl_WorkGroupSize` stands for a constant that has no name of its own.
        for (size, name) in kernel.open_workgroup.iter().zip(WORKGROUP_SIZES) {
            if let &Some(ConstExpr::Override(memory)) = size
                && (!is_identifier(&kernel[memory].name)
                    || target.is_invented(&kernel[memory].name))
                && kernel[memory].ty == kerneline_ir::Type::U32.into()
            {
                names.globals.insert(Global::Variable(memory), name.to_owned());
            }
        }
        let visible =
            Vec::from_iter(visible.into_iter().filter(|wish| !names.globals.contains_key(&wish.0)));
        let mut blocks = FxHashSet::default();
        for (global, wish, _) in &visible {
            let is_valid = names.is_valid(wish) && (may_hide || !is_function(wish));
            // Uniform blocks and storage blocks are different interfaces, which may share a name.
            let is_shared = match *global {
                Global::Block(memory) => {
                    let is_storage = kernel[memory].is_storage();
                    blocks.insert((wish, is_storage)) && blocks.contains(&(wish, !is_storage))
                }
                _ => false,
            };
            if is_valid
                && (names.namespace.taken.insert(wish.to_string())
                    || (is_shared && names.trusted && !called.contains(&**wish)))
            {
                names.globals.insert(*global, wish.to_string());
            } else {
                let (Global::Variable(memory) | Global::Block(memory) | Global::Member(memory, _)) =
                    *global;
                names.lost.push((memory, wish.to_string()));
            }
        }
        for (global, wish, _) in visible.into_iter().chain(hidden) {
            names.globals.entry(global).or_insert_with(|| names.namespace.make(&wish));
        }

        for data in declared.iter().map(|&memory| &kernel[memory]) {
            match as_block(data) {
                Some((block, _)) => block.members.iter().for_each(|m| names.add_structs(&m.ty)),
                None => names.add_structs(&data.ty),
            }
        }
        for size in kernel.matrices.iter().flat_map(|matrix| [&matrix.rows, &matrix.columns]) {
            if matches!(size, ConstExpr::Op(..)) && names.sizes.iter().all(|named| named.0 != *size)
            {
                names.sizes.push((size.clone(), names.namespace.make("matrix_size")));
            }
        }
        names
    }

    /// The names of an output that is no GLSL, and so changes none.
    pub fn unchanged(kernel: &Kernel, declared: &[Memory]) -> Self {
        let shared_bytes = shared_bytes(kernel, declared);
        let mut names = Self { trusted: true, shared_bytes, ..Self::default() };
        for &memory in declared {
            let wishes = wishes(kernel, memory).into_iter();
            names.globals.extend(wishes.map(|(global, wish, _)| (global, wish.into_owned())));
            match as_block(&kernel[memory]) {
                Some((block, _)) => block.members.iter().for_each(|m| names.add_structs(&m.ty)),
                None => names.add_structs(&kernel[memory].ty),
            }
        }
        names
    }

    fn is_valid(&self, name: &str) -> bool {
        let is_word =
            || !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        is_identifier(name) || (self.trusted && is_word())
    }

    fn add_structs(&mut self, ty: &DataType) {
        if let DataType::Struct(fields) = ty.peel_arrays().0
            && self.struct_name(fields).is_none()
        {
            fields.members.iter().for_each(|member| self.add_structs(&member.ty));
            let wish = if fields.name.is_empty() { "Struct" } else { &fields.name };
            let named = (fields.clone(), self.namespace.make(wish));
            self.struct_names.entry(fields.name.clone()).or_default().push(named);
            self.structs.push(fields.clone());
        }
    }

    /// The name of a variable, a block's instance or an ndarray's elements.
    pub fn variable(&self, memory: Memory) -> Option<&str> {
        self.globals.get(&Global::Variable(memory)).map(String::as_str)
    }

    pub fn declares(&self, memory: Memory) -> bool {
        [Global::Variable(memory), Global::Block(memory)]
            .iter()
            .any(|name| self.globals.contains_key(name))
    }

    pub fn block(&self, memory: Memory) -> &str {
        &self.globals[&Global::Block(memory)]
    }

    /// The name of a member. `block` is the memory, if the struct is its block.
    pub fn member<'a>(
        &'a self,
        block: Option<Memory>,
        fields: &'a Struct,
        index: usize,
    ) -> Cow<'a, str> {
        let own = &fields.members[index].name;
        match block.and_then(|memory| self.globals.get(&Global::Member(memory, index))) {
            Some(global) => global.into(),
            // glslang takes every `.length` for the method.
            None if self.is_valid(own) && (self.trusted || own != "length") => own.into(),
            None => {
                let mut name = format!("{}_{index}", tidy(own));
                while fields.members.iter().any(|member| member.name == name) {
                    name = format!("{name}_{index}");
                }
                name.into()
            }
        }
    }

    pub(super) fn structs(&self) -> &[Arc<Struct>] {
        &self.structs
    }

    pub(super) fn struct_name(&self, fields: &Arc<Struct>) -> Option<&str> {
        let namesakes = self.struct_names.get(&fields.name)?;
        namesakes.iter().find(|(other, _)| other == fields).map(|(_, name)| &**name)
    }
}

/// The global names that a memory would like, and whether a host may look each up.
fn wishes(kernel: &Kernel, memory: Memory) -> Vec<(Global, Cow<'_, str>, bool)> {
    let data = &kernel[memory];
    let variable = |visible| (Global::Variable(memory), Cow::from(&data.name), visible);
    match (as_block(data), &data.space) {
        (Some((block, _)), Space::Pointee { .. }) => {
            vec![(Global::Block(memory), Cow::from(&block.name), false)]
        }
        (Some((block, anonymous)), _) => {
            let mut wishes = vec![(Global::Block(memory), Cow::from(&block.name), true)];
            if anonymous {
                let members = block.members.iter().enumerate();
                wishes.extend(
                    members.map(|(at, m)| (Global::Member(memory, at), Cow::from(&m.name), true)),
                );
            } else {
                wishes.push(variable(false));
            }
            wishes
        }
        (_, Space::Ndarray(_)) => {
            vec![
                variable(true),
                (Global::Block(memory), format!("{}_buffer", tidy(&data.name)).into(), false),
            ]
        }
        _ => vec![variable(data.is_interface())],
    }
}

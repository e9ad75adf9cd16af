//! A second block on an ndarray's binding, which holds the same elements in vectors of four.
//!
//! It is no resource of its own: a host binds the array, and knows nothing of the view.

use crate::{Block, DataType, Kernel, Member, Memory, MemoryData, Packing, Space, Struct, Type};

/// What ends the name of a view's member. It spares all other blocks a search.
const SUFFIX: &str = "_vec4";

impl Kernel {
    /// Declares a view of an ndarray of scalars, whose one member is an array of vectors.
    ///
    /// Neither block is `restrict` then, since neither is the sole way to the elements.
    #[doc(hidden)]
    pub fn add_vector_view(&mut self, array: Memory) -> Option<Memory> {
        let vectors = vectors_of(&self[array])?;
        self[array].qualifiers.restrict = false;
        let array = &self[array];
        let name = format!("{}{SUFFIX}", array.name);
        let fields =
            Struct { name: format!("{name}_buffer"), members: vec![Member::new(&name, vectors)] };
        let view = MemoryData {
            name: fields.name.clone(),
            ty: DataType::Struct(fields.into()),
            space: Space::Buffer(Block { packing: Packing::Std430, anonymous: true }),
            ..array.clone()
        };
        Some(self.memories.push(view))
    }

    /// The vector view of an ndarray, if it has one.
    pub fn vector_view(&self, array: Memory) -> Option<Memory> {
        vectors_of(&self[array])?;
        self.memories.keys().find(|&view| is_view(&self[view], &self[array]))
    }

    /// The ndarray that a memory is the vector view of, if it is one.
    pub fn viewed_array(&self, view: Memory) -> Option<Memory> {
        vectors_in(&self[view])?;
        self.memories.keys().find(|&array| is_view(&self[view], &self[array]))
    }
}

fn vectors_of(array: &MemoryData) -> Option<DataType> {
    let element = array.ty.peel_arrays().0.as_value()?;
    (matches!(array.space, Space::Ndarray(_)) && element.is_scalar())
        .then(|| DataType::from(Type::vector(element.scalar, 4)).array(None))
}

fn vectors_in(view: &MemoryData) -> Option<&DataType> {
    let DataType::Struct(fields) = &view.ty else { return None };
    let [only] = &fields.members[..] else { return None };
    only.name.ends_with(SUFFIX).then_some(&only.ty)
}

fn is_view(view: &MemoryData, array: &MemoryData) -> bool {
    vectors_in(view).is_some_and(|vectors| {
        view.shares_binding(array) && vectors_of(array).as_ref() == Some(vectors)
    })
}

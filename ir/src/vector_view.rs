//! A second block on an ndarray's binding, which holds the same elements in vectors of four.
//!
//! It is no resource of its own: a host binds the array, and knows nothing of the view.
//! Its binding and its type make a block a view, so it is still one when printed and read back.

use rustc_hash::FxHashMap;

use crate::{Block, DataType, Kernel, Member, Memory, MemoryData, Packing, Space, Struct, Type};

impl Kernel {
    /// Declares a view of an ndarray of scalars, whose one member is an array of vectors.
    ///
    /// Neither block is `restrict` then, since neither is the sole way to the elements.
    #[doc(hidden)]
    pub fn add_vector_view(&mut self, array: Memory) -> Option<Memory> {
        let vectors = vectors_of(&self[array])?;
        self[array].qualifiers.restrict = false;
        let array = &self[array];
        let name = format!("{}_vec4", array.name);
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

    /// The view of each ndarray that has one.
    pub(crate) fn vector_views(&self) -> FxHashMap<Memory, Memory> {
        let arrays = self.memories.iter().filter(|(_, data)| vectors_of(data).is_some());
        let arrays = FxHashMap::from_iter(arrays.map(|(array, data)| (data.binding, array)));
        let pairs = self.memories.iter().filter_map(|(view, data)| {
            let array = *arrays.get(&data.binding)?;
            is_view(data, &self[array]).then_some((array, view))
        });
        pairs.collect()
    }

    /// The ndarray that a memory is the vector view of, if it is one.
    pub fn viewed_array(&self, view: Memory) -> Option<Memory> {
        vectors_in(&self[view])?;
        self.memories.keys().find(|&array| is_view(&self[view], &self[array]))
    }

    /// Whether a memory is a vector view, or an ndarray that has one.
    #[doc(hidden)]
    pub fn has_two_views(&self, memory: Memory) -> bool {
        self.vector_view(memory).or_else(|| self.viewed_array(memory)).is_some()
    }
}

fn vectors_of(array: &MemoryData) -> Option<DataType> {
    let Space::Ndarray(_) = array.space else { return None };
    let element = array.ty.peel_arrays().0.as_value()?;
    element.is_scalar().then(|| DataType::from(Type::vector(element.scalar, 4)).array(None))
}

fn vectors_in(view: &MemoryData) -> Option<&DataType> {
    let DataType::Struct(fields) = &view.ty else { return None };
    let [only] = &fields.members[..] else { return None };
    let DataType::Array(element, None) = &only.ty else { return None };
    element.as_value().is_some_and(|ty| ty.lanes() == 4).then_some(&only.ty)
}

fn is_view(view: &MemoryData, array: &MemoryData) -> bool {
    vectors_in(view).is_some_and(|vectors| {
        vectors_of(array).as_ref() == Some(vectors) && view.shares_binding(array)
    })
}

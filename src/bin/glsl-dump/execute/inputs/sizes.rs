//! Works out, from the textures that are given, the sizes of the others and the group count.

use kerneline::Error;
use kerneline::ir::{Input, InstKind};

use super::super::Result;
use super::super::footprint::{Course, Footprint};
use super::super::texels::{axis_names, texture_size};
use super::Inputs;

/// The texels along each coordinate, and the samples of one.
type Size = [u32; 4];

impl Inputs<'_> {
    pub(super) fn footprint(&self, at: usize) -> Option<&Footprint> {
        self.footprints.get(&*self.slots[at].memory.name)
    }

    fn axes(&self, at: usize) -> usize {
        self.slots[at].texture_type().map_or(0, |ty| ty.coordinates().lanes())
    }

    /// The texels along each coordinate, width first.
    pub(super) fn describe_size(&self, at: usize, size: Size) -> String {
        Vec::from_iter(size[..self.axes(at)].iter().map(u32::to_string)).join(" by ")
    }

    /// The shape of the texels that a slot has, or is to get.
    pub(super) fn texel_shape(&self, at: usize) -> Option<Vec<usize>> {
        let extents = self.size(at)?.into_iter().take(self.axes(at)).rev();
        Some(extents.map(|extent| extent as usize).chain([4]).collect())
    }

    /// The flag that gives a slot a size.
    pub(super) fn size_flag(&self, at: usize) -> String {
        let axes = self.slots[at].texture_type().map_or(&["shape"][..], axis_names);
        let axes = Vec::from_iter(axes.iter().map(|axis| axis.to_uppercase()));
        format!("--arg {}=zeros:{}", self.slots[at].name(), axes.join("x"))
    }

    fn size(&self, at: usize) -> Option<Size> {
        self.texture(at).map(|texture| texture.size).or(self.inferred.get(&at).copied())
    }

    /// A texture's name, with the file that it comes from.
    fn origin(&self, at: usize) -> String {
        let file = self.files.get(&at).map_or(String::new(), |file| format!(" (`{file}`)"));
        format!("`{}`{file}", self.slots[at].name())
    }

    /// Sizes the textures that no argument gives, where that is clear. With a seed, it makes them up.
    pub(super) fn infer_sizes(&mut self, made_up: Option<u64>) -> Result {
        let used = (0..self.slots.len()).filter(|&at| self.footprint(at).is_some());
        let (given, missing): (Vec<usize>, _) = used.partition(|&at| self.texture(at).is_some());
        let (stated, missing): (Vec<usize>, Vec<usize>) =
            missing.into_iter().partition(|&at| self.slots[at].memory.texels.is_some());
        for at in stated {
            let shape = self.known_shape(&self.slots[at]).filter(|it| !it.contains(&0));
            if let Some((shape, seed)) = shape.zip(made_up) {
                self.make_up_texels(at, texture_size(&shape[..shape.len() - 1]), seed)?;
            }
        }
        for at in missing.into_iter().filter(|_| !given.is_empty()) {
            let (name, is_written) = (self.slots[at].name(), self.slots[at].is_written);
            match self.infer_size(at, &given)? {
                Some((size, from)) if is_written || made_up.is_some() => {
                    let (texels, from) = (self.describe_size(at, size), self.slots[from].name());
                    self.notes.push(format!("`{name}` is {texels}, to suit `{from}`"));
                    self.inferred.insert(at, size);
                    made_up.map_or(Ok(()), |seed| self.make_up_texels(at, size, seed))?;
                }
                None if made_up.is_some() => self.notes.push(format!(
                    "`{name}` is made up, and tiny: {} gives its size",
                    self.size_flag(at)
                )),
                _ => {}
            }
        }
        Ok(())
    }

    /// The size of a texture, and the given one that it follows from.
    fn infer_size(&self, at: usize, given: &[usize]) -> Result<Option<(Size, usize)>> {
        let tied =
            given.iter().filter_map(|&from| Some((from, self.scaled(at, from, self.size(from)?)?)));
        let tied = Vec::from_iter(tied);
        // The one that is read most finely has lost least to rounding.
        let stride = |from: usize| along(self.courses(from), [0; 4], 0).map_or(0.0, |it| it.1);
        let finest = tied.iter().rev().max_by(|a, b| stride(a.0).total_cmp(&stride(b.0)));
        let Some(&(from, exact)) = finest else {
            // Nothing ties a filtered texture's size to another, so only agreement is clear.
            let alike =
                Vec::from_iter(given.iter().filter(|&&from| self.axes(from) == self.axes(at)));
            let agree = alike.windows(2).all(|pair| self.size(*pair[0]) == self.size(*pair[1]));
            return Ok(alike.first().filter(|_| agree).and_then(|&&it| Some((self.size(it)?, it))));
        };
        // As for a mipmap, unless a whole group makes each texel and so can leave out what is missing.
        let (courses, is_written) = (self.courses(at), self.slots[at].is_written);
        let size = std::array::from_fn(|lane| match courses.get(lane) {
            Some(&Course::Along { stride, .. }) if is_written && stride > 1.0 => {
                exact[lane].max(1.0) as u32
            }
            _ => exact[lane].ceil() as u32,
        });
        for &(other, _) in tied.iter().filter(|_| is_written) {
            let (Some(found), Some(own)) = (self.size(other), self.size(from)) else { continue };
            let Some(wanted) = self.scaled(other, from, own) else { continue };
            if found
                .into_iter()
                .zip(wanted)
                .any(|(found, wanted)| (f64::from(found) - wanted).abs() >= 1.0)
            {
                return Err(Error::new(format!(
                    "{} is {}, but {} would suit {}, which is {}: if both are right, give {}",
                    self.origin(other),
                    self.describe_size(other, found),
                    self.describe_size(other, wanted.map(|it| it.ceil() as u32)),
                    self.origin(from),
                    self.describe_size(from, own),
                    self.size_flag(at),
                )));
            }
        }
        Ok(Some((size, from)))
    }

    fn courses(&self, at: usize) -> &[Course] {
        self.footprint(at).map_or(&[], |footprint| &footprint.courses)
    }

    /// What the groups that cover `from`, of this size, cover of another texture.
    fn scaled(&self, at: usize, from: usize, size: Size) -> Option<[f64; 4]> {
        let (own, theirs, mut scaled) = (self.courses(at), self.courses(from), [1.0; 4]);
        own.iter().any(|course| matches!(course, Course::Along { .. })).then_some(())?;
        for (lane, &course) in own.iter().enumerate() {
            scaled[lane] = match course {
                Course::Constant(last) => last.max(0.0) + 1.0,
                Course::Invariant if theirs.get(lane) == Some(&course) => size[lane].into(),
                Course::Along { axis, stride } => {
                    let (extent, their_stride) = along(theirs, size, axis)?;
                    extent * stride / their_stride
                }
                _ => return None,
            };
        }
        Some(scaled)
    }

    /// Sets the groups that cover the images that are written, or else the textures that are read.
    ///
    /// # Errors
    /// If that is not clear for a picture, of which a single group would treat only a corner.
    pub(super) fn infer_groups(&mut self, has_picture: bool) -> Result {
        let cover = |are_written: bool| {
            let slots =
                (0..self.slots.len()).filter(|&at| self.slots[at].is_written == are_written);
            let sized =
                Vec::from_iter(slots.filter_map(|at| Some((self.courses(at), self.size(at)?))));
            let is_clear = |courses: &[Course]| !courses.contains(&Course::Unknown);
            let groups = [0, 1, 2].map(|axis| {
                let clear = sized.iter().filter(|it| is_clear(it.0));
                let spans = clear.filter_map(|&(courses, size)| along(courses, size, axis));
                spans.map(|(extent, stride)| (extent / stride).ceil() as u32).max()
            });
            groups.iter().any(Option::is_some).then(|| groups.map(|count| count.unwrap_or(1)))
        };
        let reads_position = self.kernel.walk(self.kernel.body).any(|inst| {
            matches!(
                self.kernel[inst].kind,
                InstKind::Input(Input::GlobalId(_) | Input::GroupId(_))
            )
        });
        match cover(true).or_else(|| cover(false)) {
            Some(groups @ [x, y, z]) => {
                (self.data.groups, self.has_groups) = (groups, true);
                self.notes.push(format!(
                    "the textures take {x},{y},{z} workgroups: --groups gives another count"
                ));
            }
            None if has_picture && reads_position => {
                let cause = "the group count doesn't follow from the pictures: give --groups X,Y";
                return Err(Error::new(cause));
            }
            None => {}
        }
        Ok(())
    }
}

/// The extent of the coordinate that moves along an axis of the dispatch, and its stride.
fn along(courses: &[Course], size: Size, wanted: usize) -> Option<(f64, f64)> {
    courses.iter().zip(size).find_map(|(&course, extent)| match course {
        Course::Along { axis, stride } if axis == wanted => Some((extent.into(), stride)),
        _ => None,
    })
}

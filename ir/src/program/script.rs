//! The script: what a host does around the dispatches of a program that has loops or branches.
//!
//! ```text
//! for k in 0..n {                 0: k = 0
//!     forall { ... }              1: unless k < n, go to 5
//! }                               2: dispatch 0
//!                                 3: k = k + 1
//!                                 4: go to 1
//! ```
//!
//! It computes with `i32`s alone. A step works out any other test, and leaves it in a temporary.

use std::sync::Arc;

use crate::{Count, Kernel, MemoryData};

/// The order in which a host runs a program's dispatches.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Script {
    /// The `i32` uniforms that the commands know by their positions. A dispatch that has a uniform
    /// of the same name gets its value.
    pub variables: Vec<MemoryData>,
    /// They run from the first, until one past the last.
    pub commands: Vec<Command>,
}

/// One command of a [`Script`].
#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// Runs the dispatch at this position.
    Dispatch(usize),
    /// Gives a variable a value.
    Set(usize, Count<usize>),
    /// Waits, and gives a variable the one word of the temporary at this binding.
    Read(usize, u32),
    /// Goes on at this position if the formula is 0.
    JumpUnless(Count<usize>, usize),
}

/// Where a dispatch stands in its program's script.
#[derive(Clone, Debug)]
pub struct Cue {
    /// The script, which all dispatches of the program share.
    pub script: Arc<Script>,
    /// The position that it knows the dispatch by. Those that one step became have the same.
    pub index: usize,
}

impl Script {
    /// The script that runs these dispatches. `None` if each runs once, in order.
    pub fn of<'k>(dispatches: impl IntoIterator<Item = &'k Kernel>) -> Option<Self> {
        let cues: Option<Vec<&Cue>> = dispatches.into_iter().map(|it| it.cue.as_ref()).collect();
        let cues = cues?;
        let Self { variables, commands: steps } = &*cues.first()?.script;
        let (mut commands, mut positions) = (Vec::new(), Vec::new());
        for command in steps {
            positions.push(commands.len());
            match *command {
                Command::Dispatch(step) => commands.extend(
                    (0..cues.len()).filter(|&at| cues[at].index == step).map(Command::Dispatch),
                ),
                _ => commands.push(command.clone()),
            }
        }
        positions.push(commands.len());
        for command in &mut commands {
            if let Command::JumpUnless(_, target) = command {
                *target = positions[*target];
            }
        }
        Some(Self { variables: variables.clone(), commands })
    }

    /// Makes the script of these dispatches know each by its own position.
    pub fn renumber(dispatches: &mut [&mut Kernel]) {
        let Some(script) = Self::of(dispatches.iter().map(|it| &**it)).map(Arc::new) else {
            return;
        };
        for (index, dispatch) in dispatches.iter_mut().enumerate() {
            dispatch.cue = Some(Cue { script: Arc::clone(&script), index });
        }
    }

    /// Whether a variable is a parameter of the program, which no command gives a value.
    pub fn is_parameter(&self, variable: usize) -> bool {
        self.commands.iter().all(|command| command.target() != Some(variable))
    }
}

impl Command {
    /// The variable that it gives a value.
    pub fn target(&self) -> Option<usize> {
        match *self {
            Self::Set(variable, _) | Self::Read(variable, _) => Some(variable),
            Self::Dispatch(_) | Self::JumpUnless(..) => None,
        }
    }

    /// The same command, for a host that keeps the variables at other positions.
    pub fn map(&self, position: &impl Fn(usize) -> usize) -> Self {
        match self {
            Self::Dispatch(_) => self.clone(),
            Self::Set(variable, value) => Self::Set(position(*variable), value.map(position)),
            Self::Read(variable, binding) => Self::Read(position(*variable), *binding),
            Self::JumpUnless(test, target) => Self::JumpUnless(test.map(position), *target),
        }
    }

    /// Carries out the command at `position`, and moves that on. Returns the dispatch to run, if any.
    ///
    /// # Errors
    /// That of `read`, which gives the word at a binding.
    pub fn execute<E>(
        &self,
        position: &mut usize,
        variables: &mut [u32],
        read: impl FnOnce(u32) -> Result<u32, E>,
    ) -> Result<Option<usize>, E> {
        let value = |formula: &Count<usize>| formula.evaluate(&|at| variables[at] as i32);
        *position += 1;
        match *self {
            Self::Dispatch(dispatch) => return Ok(Some(dispatch)),
            Self::Set(variable, ref formula) => variables[variable] = value(formula) as u32,
            Self::Read(variable, binding) => variables[variable] = read(binding)?,
            Self::JumpUnless(ref test, target) if value(test) == 0 => *position = target,
            Self::JumpUnless(..) => {}
        }
        Ok(None)
    }
}

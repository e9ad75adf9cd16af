//! The interpreter as a host: which of a program's dispatches runs next.

use super::{Binding, Data, Options};
use crate::{Diagnostic, Kernel, Script, Span};

/// The steps of an invocation that count as one command of a script, when giving up on a loop.
const STEPS_A_COMMAND: u64 = 256;

/// A position in a run of dispatches.
pub(super) struct Sequence {
    script: Option<Script>,
    dispatches: usize,
    position: usize,
    /// The values of the script's variables, once it has started.
    variables: Option<Vec<u32>>,
    commands_left: u64,
}

impl Sequence {
    pub(super) fn new(dispatches: &[Kernel], options: &Options) -> Self {
        Self {
            script: Script::of(dispatches),
            dispatches: dispatches.len(),
            position: 0,
            variables: None,
            commands_left: options.steps.min(options.group_steps) / STEPS_A_COMMAND,
        }
    }

    /// Whether each dispatch runs once, in order.
    pub(super) fn is_straight(&self) -> bool {
        self.script.is_none()
    }

    /// Follows the script to the next dispatch, and sets the uniforms that it gives values to.
    pub(super) fn next(&mut self, data: &mut Data) -> Result<Option<usize>, Diagnostic> {
        let Some(script) = &self.script else {
            self.position += 1;
            return Ok((self.position <= self.dispatches).then(|| self.position - 1));
        };
        let variables = match &mut self.variables {
            Some(variables) => variables,
            none => {
                let first = |(variable, at)| match script.is_parameter(at) {
                    true => data.number(variable).map(|number| number as u32),
                    false => Ok(0),
                };
                none.insert(script.variables.iter().zip(0..).map(first).collect::<Result<_, _>>()?)
            }
        };
        while let Some(command) = script.commands.get(self.position) {
            self.commands_left = self.commands_left.checked_sub(1).ok_or_else(|| {
                Diagnostic::unsupported(Span::NONE, "a loop around a `forall` seems not to end")
            })?;
            let read = |binding| {
                let word = data.words(&Binding::Storage(binding)).and_then(<[u32]>::first);
                let unset =
                    || Diagnostic::error(Span::NONE, "the host reads what no step has written");
                word.copied().ok_or_else(unset)
            };
            if let Some(dispatch) = command.execute(&mut self.position, variables, read)? {
                return Ok(Some(dispatch));
            }
            if let Some(at) = command.target() {
                data.set(&script.variables[at].name, variables[at] as i32);
            }
        }
        Ok(None)
    }
}

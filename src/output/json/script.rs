//! Describes what the host does around the dispatches of a program that has loops or branches.

use kerneline_ir::{Command, Count, Script};
use serde::Serialize;

use super::Formula;

#[derive(Serialize)]
pub(super) struct ScriptEntry<'a> {
    parameters: Vec<Parameter<'a>>,
    commands: Vec<CommandEntry<'a>>,
}

#[derive(Serialize)]
struct Parameter<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Option<i64>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum CommandEntry<'a> {
    Dispatch { shader: usize },
    Set { name: &'a str, value: Formula<'a> },
    Read { name: &'a str, binding: u32 },
    Jump { to: usize, unless: Formula<'a> },
}

impl<'a> ScriptEntry<'a> {
    pub(super) fn of(script: &'a Script) -> Self {
        let name = |variable: usize| &*script.variables[variable].name;
        let formula = |count: &Count<usize>| Formula(count.map(&name));
        let commands = script.commands.iter().map(|command| match *command {
            Command::Dispatch(shader) => CommandEntry::Dispatch { shader },
            Command::Set(to, ref value) => {
                CommandEntry::Set { name: name(to), value: formula(value) }
            }
            Command::Read(to, binding) => CommandEntry::Read { name: name(to), binding },
            Command::JumpUnless(ref test, to) => CommandEntry::Jump { to, unless: formula(test) },
        });
        let parameters = (0..script.variables.len()).filter(|&at| script.is_parameter(at));
        let parameters = parameters.map(|at| Parameter {
            name: name(at),
            default: script.variables[at].initial.first().and_then(|it| it.as_int()),
        });
        Self { parameters: parameters.collect(), commands: commands.collect() }
    }
}

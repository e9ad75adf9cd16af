//! Describes shaders as JSON, for hosts that bind and launch them. `docs/output.md` has the format.

mod resources;
mod script;
mod types;

use kerneline_ir::{Count, Kernel, Launch};
use kerneline_passes::{Counts, PerOutput, Report};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::back::glsl::Names;
use crate::dialect::type_name;
use crate::{Frozen, Output, Shader};
use resources::Resources;
use script::ScriptEntry;

/// Grows when a field goes or changes its meaning, but not when one is added.
const FORMAT: u32 = 1;
/// That of a document with a script, whose shaders a host of format 1 would wrongly run once each.
const FORMAT_WITH_SCRIPT: u32 = 2;

impl Output {
    /// All that a host needs to bind and launch the shaders, with their text, as one JSON document.
    pub fn to_json(&self) -> String {
        let document = Document {
            format: if self.script().is_some() { FORMAT_WITH_SCRIPT } else { FORMAT },
            script: self.script().map(ScriptEntry::of),
            source: self.sources.files().first().map(|file| &*file.name),
            frozen_constants: self.frozen.iter().map(FrozenEntry::of).collect(),
            shaders: self.shaders.iter().map(Description::of).collect(),
        };
        serde_json::to_string_pretty(&document).expect("all keys are strings") + "\n"
    }
}

#[derive(Serialize)]
struct Document<'a> {
    format: u32,
    source: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    frozen_constants: Vec<FrozenEntry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    script: Option<ScriptEntry<'a>>,
    shaders: Vec<Description<'a>>,
}

#[derive(Serialize)]
struct FrozenEntry<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u32>,
    #[serde(rename = "type")]
    ty: String,
    value: Option<Value>,
}

impl<'a> FrozenEntry<'a> {
    fn of(Frozen { name, id, value }: &'a Frozen) -> Self {
        let (ty, value) = (type_name(value.ty()), resources::lanes(value).next());
        Self { name: name.as_deref(), id: *id, ty, value }
    }
}

#[derive(Serialize)]
struct Description<'a> {
    version: u16,
    es: bool,
    passed_through: bool,
    #[serde(flatten)]
    interface: Option<InterfaceEntry<'a>>,
    glsl: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    wgsl: &'a str,
}

impl<'a> Description<'a> {
    fn of(shader: &'a Shader) -> Self {
        Self {
            version: shader.version.number,
            es: shader.version.es,
            passed_through: shader.kernel.is_none(),
            interface: shader.kernel.as_ref().map(|kernel| InterfaceEntry::of(shader, kernel)),
            glsl: &shader.glsl,
            wgsl: &shader.wgsl,
        }
    }
}

#[derive(Serialize)]
struct InterfaceEntry<'a> {
    name: &'a str,
    workgroup: [u32; 3],
    launch: Groups<'a>,
    shared_bytes: u32,
    #[serde(flatten)]
    resources: Resources<'a>,
    statistics: Statistics,
}

impl<'a> InterfaceEntry<'a> {
    fn of(shader: &'a Shader, kernel: &'a Kernel) -> Self {
        let (names, report) = (&shader.names, &shader.report);
        let interface = kernel.interface();
        let launch = match &interface.launch {
            Launch::Groups | Launch::Program { .. } => Groups::Host,
            Launch::Forall { counts, tile, .. } => Groups::Forall {
                iterations: counts.each_ref().map(|count| Formula::of(count, names)),
                per_group: *tile,
            },
        };
        Self {
            name: &kernel.name,
            workgroup: kernel.workgroup,
            launch,
            shared_bytes: crate::output::limits::demands(kernel, names).shared_bytes,
            resources: Resources::of(kernel, &interface, names),
            statistics: Statistics::of(report),
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Groups<'a> {
    Host,
    Forall { iterations: [Formula<'a>; 3], per_group: [u32; 3] },
}

/// A number, the name of a uniform in the text, or an operation on two formulas.
struct Formula<'a>(Count<&'a str>);

impl<'a> Formula<'a> {
    fn of(count: &Count, names: &'a Names) -> Self {
        Self(count.map(&|uniform| names.variable(uniform).unwrap_or_default()))
    }
}

impl Serialize for Formula<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        fn value(count: &Count<&str>) -> Value {
            match count {
                Count::Fixed(number) => json!(number),
                Count::Uniform(name) => json!(name),
                Count::Binary(op, it) => {
                    json!({ "op": op.name(), "operands": it.each_ref().map(value) })
                }
            }
        }
        value(&self.0).serialize(serializer)
    }
}

#[derive(Serialize)]
struct Statistics {
    before: Accesses,
    after: Accesses,
    #[serde(skip_serializing_if = "Option::is_none")]
    per_output: Option<Value>,
}

impl Statistics {
    fn of(report: &Report) -> Self {
        let entry =
            |it: PerOutput| json!({ "loads": it.loads, "stores": it.stores, "texels": it.texels });
        let both = |[before, after]: [PerOutput; 2]| json!({ "before": entry(before), "after": entry(after) });
        Self {
            before: report.before.into(),
            after: report.after().into(),
            per_output: report.per_output.map(both),
        }
    }
}

#[derive(Serialize)]
struct Accesses {
    loads: usize,
    stores: usize,
}

impl From<Counts> for Accesses {
    fn from(counts: Counts) -> Self {
        Self { loads: counts.loads, stores: counts.stores }
    }
}

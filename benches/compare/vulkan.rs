//! The same comparison on Vulkan, where each optimizer takes SPIR-V and gives SPIR-V.

use std::collections::BTreeMap;
use std::time::Duration;

use kerneline::ir::interpret::Binding;
use kerneline::runtime::{Judge, race};
use kerneline::{Gpu, Language, Level, Source};
use kerneline_testgen::vulkan::{Dispatch, Driver, Workload};

use crate::peer::Product;
use crate::table::Row;
use crate::{COLUMNS, Case, Flags, Result, TURNS};

/// The cost model for each vendor that has its own.
const VENDORS: [(u32, Gpu); 4] =
    [(0x10de, Gpu::Nvidia), (0x13b5, Gpu::Mali), (0x5143, Gpu::Adreno), (0x10005, Gpu::Llvmpipe)];

pub fn time(flags: &Flags, cases: &[Case]) -> Result {
    let driver = Driver::open(flags.device.as_deref().unwrap_or(""))?;
    let own = VENDORS.into_iter().find(|row| row.0 == driver.vendor).unwrap_or_default().1;
    let measure = |case: &Case, size: &str, gpu| measure(flags, &driver, case, size, gpu);
    flags.tabulate(cases, &format!("{}, Vulkan", driver.name), driver.is_software, own, measure)
}

fn measure(flags: &Flags, driver: &Driver, case: &Case, size: &str, gpu: Gpu) -> Result<Row> {
    let data = kerneline::read_launch_lines(&case.text, size)?;
    let original = flags.by_tools(case, Product::Module)?.ok_or("only glslang makes the input")?;
    let peer = flags.by_tools(case, Product::Optimized)?;
    let is_measured = [peer.is_some(), true, true, false];
    let mut modules = Vec::from_iter([&original].into_iter().chain(&peer).map(|it| words(it)));
    let (source, mut options) =
        (Source::new(&case.name, Language::SpirV, original), flags.options(Level::O2, gpu));
    (options.spirv, options.strict) = (true, true);
    for level in [Level::O2, Level::O3] {
        options.level = level;
        modules.push(kerneline::compile(&source, &options)?.shaders.remove(0).spirv);
    }

    // Every form gets the input's bindings and group count, as in an application.
    let input = kerneline::read(&source, &options)?;
    let dispatch = Dispatch::of(&input.kernel, &case.module.kernel, &data);
    let workload =
        Workload::new(driver, &dispatch, &Vec::from_iter(modules.iter().map(Vec::as_slice)))?;
    let mut judge = Judge::sampled(&case.module, &data, &data, Some(Duration::ZERO))?;
    let outputs = Vec::from_iter(judge.outputs());
    let results = |form: usize| -> Result<BTreeMap<_, _>> {
        workload.time(form, 1)?;
        let written = dispatch.origins.iter().filter(|origin| outputs.contains(&origin.1));
        let take = |(buffer, binding): &(usize, Binding)| {
            let words = workload.read(*buffer)?;
            workload.reset(*buffer)?;
            Ok((binding.clone(), words))
        };
        let results: BTreeMap<_, _> = written.map(take).collect::<Result<_>>()?;
        if results.len() < outputs.len() {
            Err("an output is not bound".into())
        } else {
            Ok(results)
        }
    };
    judge.complete(results(0)?)?;
    let columns = COLUMNS.iter().zip(is_measured).filter(|it| it.1);
    for (form, (column, _)) in (1..).zip(columns) {
        if let Some(difference) = judge.difference(&results(form)?) {
            return Err(format!("{column} gives wrong results: {difference}").into());
        }
    }
    let (time, duration) =
        (|form, repeats| workload.time(form, repeats), Duration::from_secs(flags.measure.into()));
    let times = race(modules.len(), time, TURNS, duration, |_| ())?;
    Ok(Row::new(&case.name, &times, is_measured, String::new()))
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect()
}

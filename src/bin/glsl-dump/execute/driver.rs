//! Picks the device for a kernel, and puts its forms there: the source's own text and our translations.

use kerneline::ir::interpret::Data;
use kerneline::ir::{DataType, Kernel, Layout, Packing, Scalar, Space};
use kerneline::runtime::{self, Api, Device, DeviceOptions, Pipeline, TextureKind};
use kerneline::{Error, Level, Options, Schedule};

use super::{Job, Result};

impl Job<'_> {
    /// Opens OpenGL ES, unless the target, the source or its doubles call for desktop GL. The
    /// device then has its say in the target and in the layout of blocks.
    pub(super) fn device(&mut self) -> runtime::Result<Device> {
        let mut options = DeviceOptions::default();
        options.api = if self.is_es() { Api::Es } else { Api::Desktop };
        options.device.clone_from(&self.flags.device);
        let device = Device::open(&options)?;
        if self.unbindable().is_none() {
            self.ask_for_layouts(&device)?;
        }
        Ok(device)
    }

    pub(super) fn is_es(&self) -> bool {
        let has_doubles =
            |kernel: &Kernel| kernel.values.values().any(|value| value.ty.scalar == Scalar::F64);
        match self.options.target.or(self.module.version()) {
            Some(version) => version.es,
            None => !has_doubles(&self.module.kernel),
        }
    }

    /// The device, or `None` after a note that there is no driver.
    pub(super) fn device_if_any(&mut self) -> Result<Option<Device>> {
        match self.device() {
            Err(missing @ runtime::Error::NoDriver(_)) => {
                self.note_interpreter(&missing.to_string());
                Ok(None)
            }
            opened => Ok(Some(opened?)),
        }
    }

    /// Why the runtime can't launch the kernel, if it can't.
    pub(super) fn unbindable(&self) -> Option<String> {
        self.module.kernel.memories.values().find_map(|data| {
            let what = match data.ty.peel_arrays().0 {
                _ if matches!(data.space, Space::Counter { .. }) => "an atomic counter",
                DataType::Image(ty) | DataType::Sampler(ty) if TextureKind::of(ty).is_none() => {
                    "no plain 2-D, 3-D or 2-D array texture"
                }
                _ => return None,
            };
            Some(format!("`{}` is {what}, so it can't be given to a device", data.name))
        })
    }

    pub(super) fn note_interpreter(&self, why: &str) {
        self.console.note(&format!("using the interpreter alone, because of this: {why}"));
    }

    /// Learns how the driver lays out `shared` and `packed` blocks. Where that is by no rule that
    /// we know, the translations state std140 instead.
    fn ask_for_layouts(&mut self, device: &Device) -> runtime::Result<()> {
        // All forms must agree, which `packed` doesn't promise.
        if self.state_open_packings(Packing::Shared)
            && !self
                .unoptimized(device, &self.options, &Data::default())?
                .lay_out(&self.module.kernel, &mut self.layouts)?
        {
            self.state_open_packings(Packing::Std140);
            self.has_own_interface = false;
        }
        Ok(())
    }

    /// Returns whether any block had left its layout to the driver.
    fn state_open_packings(&mut self, packing: Packing) -> bool {
        let mut any = false;
        for memory in self.module.kernel.memories.values_mut() {
            if Layout::of(memory).is_open()
                && let Space::Buffer(block) | Space::UniformBlock(block) = &mut memory.space
            {
                (block.packing, any) = (packing, true);
            }
        }
        any
    }

    /// The optimized form on the device, after the optimizer's warnings.
    pub(super) fn optimized(&self, device: &Device, data: &Data) -> Result<Pipeline> {
        let pipeline = device.compile_for(&self.module, &self.options, data)?;
        // Pipelines are cached without warnings. An error here is a limit that the device lacks.
        self.compile().ok();
        Ok(pipeline)
    }

    fn unoptimized(
        &self,
        device: &Device,
        options: &Options,
        data: &Data,
    ) -> runtime::Result<Pipeline> {
        let mut options = options.clone();
        (options.level, options.schedule) = (Level::O0, Schedule::default());
        device.compile_for(&self.module, &options, data)
    }

    /// The source as a host would give it to this kind of driver, with the macros of `-D`.
    fn own_text(&self) -> Option<String> {
        let is_native = self.is_for_gl
            && self.module.includes.is_empty()
            && self.options.undefines.is_empty()
            && self.module.version().is_some_and(|version| version.es == self.is_es());
        let text = &self.module.sources.files().first().filter(|_| is_native)?.text;
        let is_version = |line: &str| {
            line.trim_start()
                .strip_prefix('#')
                .is_some_and(|it| it.trim_start().starts_with("version"))
        };
        let mut lines = Vec::from_iter(text.split_inclusive('\n').map(str::to_owned));
        if !self.options.defines.is_empty() {
            let after = lines.iter().position(|line| is_version(line))? + 1;
            let defines = self
                .options
                .defines
                .iter()
                .map(|(name, value)| format!("#define {name} {value}\n"));
            lines.splice(after..after, defines.chain([format!("#line {}\n", after + 1)]));
        }
        Some(lines.concat())
    }

    /// Fails if the source is GLSL for this kind of driver, and the driver refuses it.
    pub(super) fn link_source(&self, device: &Device) -> Result {
        match self.own_text().map(|text| device.link(&text)) {
            Some(Err(runtime::Error::Link(log))) => Err(Error::new(format!(
                "the driver of {} refuses this source: {log}",
                device.info().renderer
            ))),
            linked => Ok(linked.transpose().map(drop)?),
        }
    }

    /// The source's own text where that can run on our data, and otherwise its translation at `-O0`.
    /// Only that can have index checks, if `options` asks for them.
    pub(super) fn original(
        &self,
        device: &Device,
        options: &Options,
        data: &Data,
    ) -> Result<Pipeline> {
        let (kernel, mut layouts) = (&self.module.kernel, Data::default());
        if let Some(text) =
            self.own_text().filter(|_| self.has_own_interface && options.no_bounds_checks)
            && let Ok(pipeline) = Pipeline::from_glsl(device, &text, kernel)
            && pipeline.lay_out(kernel, &mut layouts)?
            && layouts == self.layouts
        {
            return Ok(pipeline);
        }
        Ok(self.unoptimized(device, options, data)?)
    }

    /// The options to time with on some data, which has passed a run with index checks.
    pub(super) fn timing_options(&self, device: &Device, data: &Data) -> Result<Options> {
        self.optimized(device, data)?;
        let options = device
            .timing_options(&self.module, &self.options, data)
            .map_err(|it| self.failure(it))?;
        if !self.module.frozen.is_empty() {
            self.console.note("a build that leaves those constants open is other code than this: give them with --set, here and there");
        }
        if !options.no_bounds_checks {
            self.console.note("the times include index checks, since one run's results may decide the indices of the next");
        } else if self.link_source(device).is_err() {
            self.console
                .note("the driver refuses this source, so its translation at -O0 stands for it");
        }
        Ok(options)
    }
}

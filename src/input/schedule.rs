//! The schedule file: a tuner's choice, kept so that later builds need no GPU.

use std::fmt;
use std::num::NonZeroU32;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use kerneline_ir::{Diagnostic, Sources, Span};

use crate::input::decode;
use crate::input::unreadable;
use crate::{Error, Gpu, Level, Limit, Options, ParseError, Schedule};

const TITLE: &str = "kerneline-schedule";

/// A schedule, with all else that a build needs to repeat the code that was tuned.
///
/// It prints as the text that [`read`](Self::read) takes.
///
/// ```
/// let text = "kerneline-schedule 1\nlevel 3\ngpu nvidia\ncoarsen 2x4\n";
/// let saved = kerneline::SavedSchedule::read("blur.schedule", text.as_bytes())?;
/// let mut options = kerneline::Options::default();
/// saved.apply(&mut options);
/// assert_eq!(options.schedule.coarsening.unwrap().factors, [2, 4, 1]);
/// assert_eq!(saved.to_string(), text);
/// # Ok::<(), kerneline::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SavedSchedule {
    /// Which passes run.
    pub level: Level,
    /// The cost model.
    pub gpu: Gpu,
    /// The limits of the device that it was tuned on.
    pub limits: Vec<(Limit, u32)>,
    /// The choices themselves.
    pub schedule: Schedule,
}

impl SavedSchedule {
    /// Reads a file.
    ///
    /// # Errors
    /// If it can't be read, and as for [`read`](Self::read).
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let name = path.as_ref().display().to_string();
        let bytes = std::fs::File::open(path).and_then(decode::read_limited);
        Self::read(&name, &bytes.map_err(|cause| unreadable(&name, &cause))?)
    }

    /// Reads a file's contents. `name` is for messages.
    ///
    /// # Errors
    /// The first line that is wrong, or a version that this build doesn't know.
    pub fn read(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        decode::check_size(bytes).map_err(|cause| unreadable(name, &cause))?;
        let mut sources = Sources::default();
        sources.add(name, decode::text(bytes));
        Self::parse(&sources.files()[0].text).map_err(|cause| Error::at(cause, Arc::new(sources)))
    }

    fn parse(text: &str) -> Result<Self, Diagnostic> {
        let (mut saved, mut start) = (None, 0);
        for line in text.split_inclusive('\n') {
            let content = line.split('#').next().unwrap_or("").trim_end();
            let span = Span { file: 0, start, end: start + content.len() as u32 };
            start += line.len() as u32;
            let read = match (&mut saved, &Vec::from_iter(content.split_whitespace())[..]) {
                (_, []) => Ok(()),
                (None, [TITLE, "1" | "2"]) => {
                    saved = Some(Self::default());
                    Ok(())
                }
                (None, [TITLE, other]) => {
                    Err(format!("this build reads schedules of versions 1 and 2, not {other}"))
                }
                (None, _) => Err(format!("a schedule starts with `{TITLE}` and a version")),
                (Some(saved), words) => saved.line(words).map_err(|cause| cause.to_string()),
            };
            read.map_err(|cause| Diagnostic::error(span, cause))?;
        }
        saved.ok_or_else(|| Diagnostic::error(Span::NONE, "the schedule is empty"))
    }

    fn line(&mut self, words: &[&str]) -> Result<(), ParseError> {
        let positive = |word: &str| {
            let number = word.parse::<NonZeroU32>().map(|number| Some(number.get()));
            number.map_err(|_| ParseError::new(format!("`{word}` is no whole number above 0")))
        };
        match *words {
            ["level", level] => self.level = choose(Level::NAMED, level)?,
            ["gpu", gpu] => self.gpu = choose(Gpu::NAMED, gpu)?,
            ["limit", name, value] => {
                let value = value
                    .parse()
                    .map_err(|_| ParseError::new(format!("`{value}` is no whole number")))?;
                self.limits.push((name.parse()?, value));
            }
            ["coarsen", factors] => self.schedule.coarsening = Some(factors.parse()?),
            ["workgroup", size] => self.schedule.workgroup = Some(Schedule::parse_workgroup(size)?),
            ["prefetch", request] => self.schedule.prefetches.push(request.parse()?),
            ["fusion", word] => {
                self.schedule.fusion = Some(choose(&[("on", true), ("off", false)], word)?)
            }
            ["lanes", number] => self.schedule.lanes = positive(number)?,
            ["chunks", number] => self.schedule.chunks = positive(number)?,
            _ => {
                return Err(ParseError::new(
                    "expected `level`, `gpu`, `coarsen`, `workgroup`, `prefetch`, `fusion`, `lanes` or `chunks` and a value, or `limit NAME N`",
                ));
            }
        }
        Ok(())
    }

    /// Sets the level and the cost model. Limits and choices that `options` states itself stay.
    pub fn apply(&self, options: &mut Options) {
        (options.level, options.gpu) = (self.level, Some(self.gpu));
        options.limits.splice(..0, self.limits.iter().copied());
        let (own, saved) = (&mut options.schedule, &self.schedule);
        own.coarsening = own.coarsening.or(saved.coarsening);
        own.workgroup = own.workgroup.or(saved.workgroup);
        own.fusion = own.fusion.or(saved.fusion);
        own.lanes = own.lanes.or(saved.lanes);
        own.chunks = own.chunks.or(saved.chunks);
        let others = saved
            .prefetches
            .iter()
            .filter(|saved| own.prefetches.iter().all(|own| own.array != saved.array));
        own.prefetches.extend(Vec::from_iter(others.cloned()));
    }
}

impl fmt::Display for SavedSchedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The lowest version that has its choices, so that older builds read what they can.
        let Schedule { fusion, lanes, chunks, .. } = self.schedule;
        let version = if fusion.is_some() || lanes.or(chunks).is_some() { 2 } else { 1 };
        writeln!(f, "{TITLE} {version}")?;
        writeln!(
            f,
            "level {}\ngpu {}",
            name(Level::NAMED, self.level),
            name(Gpu::NAMED, self.gpu)
        )?;
        for &(limit, value) in &self.limits {
            writeln!(f, "limit {} {value}", name(Limit::NAMED, limit))?;
        }
        self.schedule
            .choices()
            .iter()
            .try_for_each(|(choice, value)| writeln!(f, "{choice} {value}"))
    }
}

/// Reads one of [`Limit::NAMED`].
impl FromStr for Limit {
    type Err = ParseError;

    fn from_str(word: &str) -> Result<Self, ParseError> {
        choose(Self::NAMED, word)
    }
}

fn choose<T: Copy>(named: &[(&str, T)], word: &str) -> Result<T, ParseError> {
    let names = || Vec::from_iter(named.iter().map(|&(name, _)| name)).join(", ");
    let found = named.iter().find(|&&(name, _)| name == word);
    found
        .map(|&(_, value)| value)
        .ok_or_else(|| ParseError::new(format!("`{word}` is none of {}", names())))
}

fn name<T: PartialEq>(named: &[(&'static str, T)], value: T) -> &'static str {
    named.iter().find(|(_, other)| *other == value).map_or("", |&(name, _)| name)
}

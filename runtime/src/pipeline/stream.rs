//! A running pipeline, as its caller sees it: items go in, and come out in the same order.

use std::sync::Arc;

use microrig_sim::Counts;

use super::end::position;
use super::queues::{Oldest, Queues, Shared, Value};
use super::wiring::check_given;
use super::worker::{Open, Workers};
use super::{Pipeline, Stage, StageFailure};
use crate::manifest::Buffer;
use crate::{Array, Error, Session, SessionBuilder};

/// Why a stream did not start, take an item or give one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StreamError {
    /// As many items as the capacity are unread. This one was not taken.
    #[error("the pipeline is full; read an item and push this one again, or raise the capacity")]
    Full,
    /// A stage failed. Every item before that one has been read, and each later call gives this again.
    #[error("{0}")]
    Stage(Arc<StageFailure>),
    /// The request makes no sense, and changed nothing.
    #[error(transparent)]
    Refused(#[from] Error),
}

/// What a pipeline made of one item.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Item {
    /// The number that pushing it gave.
    pub number: u64,
    /// The name and value of each output, in the pipeline's order.
    pub outputs: Vec<(String, Array)>,
    /// Each stage's work on it, if that stage's device counts.
    pub counts: Vec<Option<Counts>>,
}

impl Item {
    /// The output of this name.
    pub fn output(&self, name: &str) -> Option<&Array> {
        self.outputs.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }
}

/// The end of a stream that items go into.
pub struct Writer {
    shared: Arc<Shared>,
    pipeline: Pipeline,
    inputs: Vec<Buffer>,
    parameters: Vec<(Buffer, Option<Value>)>,
}

/// The values in the order of their tensors, if there is one of the right type for each.
fn arrange(owner: &str, what: &str, tensors: &[Buffer], given: &[(&str, &Array)]) -> Result<Vec<Value>, Error> {
    let mut values = vec![None; tensors.len()];
    for (name, value) in given {
        let index = position(owner, what, name, tensors.iter().map(|tensor| &*tensor.name)).map_err(Error::Usage)?;
        let wanted = &tensors[index].tensor_type;
        let found = value.tensor_type();
        if wanted != found {
            return Err(Error::Usage(format!("{what} `{name}` is {wanted}, but its value is {found}")));
        } else if values[index].replace(Arc::new((*value).clone())).is_some() {
            return Err(Error::Usage(format!("{what} `{name}` is given twice")));
        }
    }
    let missing = |tensor: &Buffer| Error::Usage(format!("{what} `{}` has no value; give one for each", tensor.name));
    values.into_iter().zip(tensors).map(|(value, tensor)| value.ok_or_else(|| missing(tensor))).collect()
}

impl Writer {
    /// As [`Stream::set_parameters`].
    pub fn set_parameters(&mut self, group: &str, values: &[(&str, &Array)]) -> Result<(), Error> {
        let members = self.pipeline.group(group).map_err(Error::Usage)?;
        let members = &mut self.parameters[members];
        let tensors: Vec<_> = members.iter().map(|(tensor, _)| tensor.clone()).collect();
        let values = arrange(&format!("group `{group}`"), "parameter", &tensors, values)?;
        for ((_, own), value) in members.iter_mut().zip(values) {
            *own = Some(value);
        }
        Ok(())
    }

    /// As [`Stream::push`], but a full pipeline makes it wait for the reader, for as long as there is one.
    pub fn push(&mut self, inputs: &[(&str, &Array)]) -> Result<u64, StreamError> {
        self.offer(inputs, true)
    }

    /// As [`Stream::push`]: it never waits.
    pub fn try_push(&mut self, inputs: &[(&str, &Array)]) -> Result<u64, StreamError> {
        self.offer(inputs, false)
    }

    fn offer(&mut self, inputs: &[(&str, &Array)], waits: bool) -> Result<u64, StreamError> {
        let mut given = arrange("the pipeline", "input", &self.inputs, inputs)?;
        for ((_, value), parameter) in self.parameters.iter().zip(&self.pipeline.parameters) {
            let unset = || Error::Usage(format!("set parameter group `{}` before the first item", parameter.group));
            given.push(value.clone().ok_or_else(unset)?);
        }
        self.admit(&given, waits)
    }

    fn admit(&self, given: &[Value], waits: bool) -> Result<u64, StreamError> {
        let has_room = |queues: &Queues| queues.pushed - queues.read < self.pipeline.capacity() as u64;
        let can_answer =
            |queues: &Queues| !waits || has_room(queues) || !queues.has_reader || queues.reported.is_some();
        self.shared.change_when(can_answer, |queues| match &queues.reported {
            Some(failure) => Err(StreamError::Stage(failure.clone())),
            None if has_room(queues) => Ok(queues.push(given)),
            None => Err(StreamError::Full),
        })
    }
}

/// The end of a stream that items come out of.
pub struct Reader {
    shared: Arc<Shared>,
    outputs: Vec<String>,
}

impl Reader {
    /// As [`Stream::read`], but an empty pipeline makes it wait for the writer, for as long as there is one.
    pub fn read(&mut self) -> Result<Option<Item>, StreamError> {
        self.take(|queues| match queues.oldest() {
            Oldest::Absent => !queues.has_writer,
            Oldest::UnderWay => false,
            Oldest::Finished | Oldest::Failed(_) => true,
        })
    }

    /// As [`Stream::try_read`].
    pub fn try_read(&mut self) -> Result<Option<Item>, StreamError> {
        self.take(|_| true)
    }

    fn take(&mut self, can_answer: impl Fn(&Queues) -> bool) -> Result<Option<Item>, StreamError> {
        let taken = self.shared.change_when(can_answer, |queues| match queues.oldest() {
            Oldest::Absent | Oldest::UnderWay => Ok(None),
            Oldest::Finished => Ok(Some((queues.read, queues.take()))),
            Oldest::Failed(failure) => Err(StreamError::Stage(queues.reported.insert(failure).clone())),
        })?;
        Ok(taken.map(|(number, (values, counts))| {
            let outputs = self.outputs.iter().cloned().zip(values.into_iter().map(Arc::unwrap_or_clone));
            Item { number, outputs: outputs.collect(), counts }
        }))
    }
}

/// A running pipeline: a thread and a session for each stage. A stage with state remembers from item to item.
///
/// No call can wait for ever. Dropping it abandons the unread items, cancels the stages' calls and frees their devices.
pub struct Stream {
    writer: Writer,
    reader: Reader,
    _workers: Workers,
}

impl Pipeline {
    /// Loads each stage on a simulator of its board, with no sanitizer.
    pub fn start(&self) -> Result<Stream, StreamError> {
        self.start_with(|_, builder| builder.open())
    }

    /// The same, but `open` makes each stage's session, on that stage's thread, from settings that suit its module.
    /// It may turn the sanitizer on, change the instruction limit, or use another device. If it replaces the settings'
    /// progress callback, dropping the stream waits for the calls under way.
    pub fn start_with(
        &self,
        open: impl Fn(&Stage, SessionBuilder) -> Result<Session, Error> + Send + Sync + 'static,
    ) -> Result<Stream, StreamError> {
        let mut wiring = self.wiring()?;
        let (shared, open): (_, Open) = (Arc::new(Shared::new(&wiring)), Arc::new(open));
        let workers = Workers::start(&self.stages, &shared, &open).map_err(|cause| StreamError::Stage(cause.into()))?;
        let parameters = wiring.given.split_off(wiring.inputs).into_iter().zip(&self.parameters);
        let parameters = parameters.map(|(tensor, own)| (Buffer { name: own.name.clone(), ..tensor }, None)).collect();
        Ok(Stream {
            writer: Writer { shared: shared.clone(), pipeline: self.clone(), inputs: wiring.given, parameters },
            reader: Reader { shared, outputs: self.outputs.clone() },
            _workers: workers,
        })
    }
}

/// Tells one side that the other has ended, even by a panic.
struct Leaving<'a>(&'a Shared, fn(&mut Queues));

impl Drop for Leaving<'_> {
    fn drop(&mut self) {
        self.0.change(self.1);
    }
}

impl Stream {
    /// Gives every parameter of a group a value, for the items that are pushed from now on.
    pub fn set_parameters(&mut self, group: &str, values: &[(&str, &Array)]) -> Result<(), Error> {
        self.writer.set_parameters(group, values)
    }

    /// Adds an item, with a value for each input by name, and gives its number. If the pipeline is
    /// [full](StreamError::Full) it says so at once, since only this caller could make room.
    pub fn push(&mut self, inputs: &[(&str, &Array)]) -> Result<u64, StreamError> {
        self.writer.try_push(inputs)
    }

    /// The same with values by position: one for each input, and then one for each parameter, for this item alone.
    pub fn push_in_order(&mut self, values: &[Array]) -> Result<u64, StreamError> {
        let Writer { inputs, parameters, .. } = &self.writer;
        check_given(inputs.iter().chain(parameters.iter().map(|(tensor, _)| tensor)), values)?;
        self.writer.admit(&Vec::from_iter(values.iter().cloned().map(Arc::new)), false)
    }

    /// Waits for the oldest unread item. It gives `None` if there is none.
    pub fn read(&mut self) -> Result<Option<Item>, StreamError> {
        self.reader.read()
    }

    /// The oldest unread item, if it is finished.
    pub fn try_read(&mut self) -> Result<Option<Item>, StreamError> {
        self.reader.try_read()
    }

    /// Reads every unread item in turn. A failure comes after the items before it, and is the last.
    pub fn drain(&mut self) -> impl Iterator<Item = Result<Item, StreamError>> {
        let mut has_failed = false;
        std::iter::from_fn(move || {
            let next = if has_failed { None } else { self.read().transpose() };
            has_failed |= matches!(next, Some(Err(_)));
            next
        })
    }

    /// Runs `write` on a new thread and `read` on this one, and gives both results. Each side waits for the other
    /// until that one returns, so a slow reader holds the writer back. Items that are left unread stay in the stream.
    pub fn write_and_read<W: Send, R>(
        &mut self,
        write: impl FnOnce(&mut Writer) -> W + Send,
        read: impl FnOnce(&mut Reader) -> R,
    ) -> (W, R) {
        let shared = self.reader.shared.clone();
        let Self { writer, reader, .. } = self;
        shared.change(|queues| (queues.has_writer, queues.has_reader) = (true, true));
        std::thread::scope(|scope| {
            let writing = Leaving(&shared, |queues| queues.has_writer = false);
            let reading = Leaving(&shared, |queues| queues.has_reader = false);
            let thread = scope.spawn(move || {
                let _writing = writing;
                write(writer)
            });
            let result = read(reader);
            drop(reading);
            (thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), result)
        })
    }
}

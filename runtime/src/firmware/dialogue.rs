//! Plays a script, and then waits for the text that ends the run.

use std::path::Path;
use std::time::Duration;

use microrig_sim::{Board, Device, Simulator};

use super::script::{Script, Step, quoted};
use super::time::cycles_in;
use crate::Error;

/// How long a program runs on after it has taken a script's last bytes, so that a crash over them is seen.
const AFTER_LAST_SEND: Duration = Duration::from_millis(10);

pub(super) struct Dialogue {
    /// The script's file, without its folder, which differs between machines.
    name: String,
    /// Each with the number of its line, if it is the script's.
    steps: Vec<(Option<usize>, Step)>,
    next: usize,
    /// How many of the steps before `next` expect a text.
    texts_passed: usize,
    /// The cycle at which the present wait ends.
    wait_end: Option<u64>,
    /// The cycles of all the waits that have begun.
    cycles_waited: u64,
    /// Every step has been taken, and the program has yet to take the last bytes.
    is_draining: bool,
}

impl Dialogue {
    /// With neither a script nor a last text, it is never done.
    pub fn new(script: Option<Script>, until: Option<Vec<u8>>, board: &Board) -> Result<Self, Error> {
        let (origin, steps) = script.map(|script| (script.origin, script.steps)).unwrap_or_default();
        if let Some((line, _)) = steps.iter().find(|(_, step)| matches!(step, Step::Send(_)))
            && !board.has_uart()
        {
            let problem = format!(
                "line {line}: {} has no UART to send to; choose a board that has one, or describe one in a board file",
                board.name()
            );
            return Err(Error::file(origin, problem));
        }
        if until.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::Usage("the text to wait for is empty; give some that the program prints".into()));
        }
        let steps = steps.into_iter().map(|(line, step)| (Some(line), step));
        Ok(Self {
            name: Path::new(&origin).file_name().unwrap_or_default().to_string_lossy().into_owned(),
            steps: steps.chain(until.map(|text| (None, Step::Expect(text)))).collect(),
            next: 0,
            texts_passed: 0,
            wait_end: None,
            cycles_waited: 0,
            is_draining: false,
        })
    }

    /// All that it expects, in order.
    pub fn texts(&self) -> Vec<Vec<u8>> {
        let text = |(_, step): &(_, Step)| if let Step::Expect(text) = step { Some(text.clone()) } else { None };
        self.steps.iter().filter_map(text).collect()
    }

    pub fn wait_end(&self) -> Option<u64> {
        self.wait_end
    }

    pub fn cycles_waited(&self) -> u64 {
        self.cycles_waited
    }

    /// Takes every step that it can, now that the console has shown so many of its texts. Says whether it is done.
    pub fn advance(&mut self, device: &mut Simulator, texts_shown: usize) -> bool {
        let now = device.counts().cycles;
        while let Some((_, step)) = self.steps.get(self.next) {
            match step {
                Step::Expect(_) if texts_shown == self.texts_passed => return false,
                Step::Expect(_) => self.texts_passed += 1,
                Step::Send(bytes) => device.send_to_console(bytes),
                Step::Wait(time) => {
                    let end = *self.wait_end.get_or_insert_with(|| {
                        let cycles = cycles_in(*time, device.board().clock_hz());
                        self.cycles_waited = self.cycles_waited.saturating_add(cycles);
                        now.saturating_add(cycles)
                    });
                    if now < end {
                        return false;
                    }
                    self.wait_end = None;
                }
            }
            self.next += 1;
        }
        if self.last_send().is_some() && device.console_state().unread > 0 {
            self.is_draining = true;
            return false;
        }
        if std::mem::take(&mut self.is_draining) {
            self.steps.push((None, Step::Wait(AFTER_LAST_SEND)));
            return self.advance(device, texts_shown);
        }
        !self.steps.is_empty()
    }

    /// The line of the last `send`, if nothing is expected after it that would show its effect.
    fn last_send(&self) -> Option<usize> {
        match self.steps.iter().rfind(|(_, step)| !matches!(step, Step::Wait(_)))? {
            (line, Step::Send(_)) => *line,
            _ => None,
        }
    }

    /// In words, what the program still owes it, if anything. A pause is not owed.
    pub fn unfinished(&self, device: &Simulator, texts_shown: usize) -> Option<String> {
        let input = device.console_state();
        let untaken = match (input.unread, input.is_receiving) {
            (0, _) => None,
            (_, true) => Some("the program has not taken all that was sent"),
            (_, false) => Some("the UART's receiver is off"),
        };
        let mut texts = self.steps.iter().filter_map(|(line, step)| match step {
            Step::Expect(text) => Some((line, text)),
            _ => None,
        });
        let name = &self.name;
        if let Some((line, text)) = texts.nth(texts_shown) {
            let who = line.map_or("the run".into(), |line| format!("line {line} of {name}"));
            let remark = untaken.map_or(String::new(), |why| format!(", and {why}"));
            return Some(format!(
                "{who} still waits for {}{}{remark}",
                quoted(text),
                likely_slip(text, line.is_some())
            ));
        }
        let line = self.last_send()?;
        let is_sent = !self.steps[self.next..].iter().any(|(_, step)| matches!(step, Step::Send(_)));
        let why = if is_sent { untaken? } else { "the script has not come to it" };
        Some(format!("line {line} of {name} still waits for its text to be taken: {why}"))
    }
}

/// A remark on what other tools would have read as syntax, and is here part of the text.
fn likely_slip(text: &[u8], is_in_script: bool) -> &'static str {
    match text {
        [b'"', .., b'"'] | [b'\'', .., b'\''] => " (quotes included)",
        _ if !is_in_script && text.windows(2).any(|pair| matches!(pair, br"\n" | br"\r")) => {
            " (only a script has escapes)"
        }
        _ => "",
    }
}

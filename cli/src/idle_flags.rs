//! The one table of which flags apply to which input. A flag that does nothing must not seem to have worked.
//!
//! A command says what it learns of its input as it goes, in a [`Known`], and the table is consulted each time. A new
//! rule is a note, not a refusal, if a released command line has that flag there. A test fails for any flag that is
//! neither in a rule nor listed as always of use.

use std::collections::BTreeMap;

use clap::parser::ValueSource;
use clap::{ArgMatches, Command};

use crate::failure::Failure;
use crate::input::CodeKind::{Firmware, Generated, Gpu, Module, Objects, Pipeline, Project, Sources};
use crate::input::{CodeKind, DEFAULT_BOARD};

/// The flags that are on the command line, with their values. A flag's name has no dashes.
#[derive(Clone, Default)]
pub struct GivenFlags {
    command: String,
    flags: BTreeMap<String, Vec<String>>,
}

impl GivenFlags {
    /// An argument that is no flag goes by its field's name.
    pub fn of(command: &Command, matches: &ArgMatches) -> Self {
        let mut flags = BTreeMap::new();
        for argument in command.get_arguments() {
            let id = argument.get_id().as_str();
            if matches.try_contains_id(id).is_ok() && matches.value_source(id) == Some(ValueSource::CommandLine) {
                let mut values = Vec::new();
                if argument.get_action().takes_values() {
                    values.extend(matches.get_raw(id).into_iter().flatten().map(|raw| raw.to_string_lossy().into()));
                }
                flags.insert(argument.get_long().unwrap_or(id).into(), values);
            }
        }
        Self { command: command.get_name().into(), flags }
    }

    pub fn has(&self, flag: &str) -> bool {
        self.flags.contains_key(flag)
    }

    pub fn values(&self, flag: &str) -> &[String] {
        self.flags.get(flag).map_or(&[], Vec::as_slice)
    }

    /// The words that give a flag again, if it was given.
    pub fn words(&self, flag: &str) -> Vec<String> {
        match self.flags.get(flag) {
            None => Vec::new(),
            Some(values) if values.is_empty() => vec![format!("--{flag}")],
            Some(values) => values.iter().flat_map(|value| flag_with_value(flag, value)).collect(),
        }
    }
}

pub fn flag_with_value(flag: &str, value: &str) -> Vec<String> {
    if value.starts_with('-') { vec![format!("--{flag}={value}")] } else { vec![format!("--{flag}"), value.into()] }
}

/// What a command has learnt of its input. Nothing is called idle on account of what is not known yet.
#[derive(Default)]
pub struct Known {
    pub code: Option<CodeKind>,
    pub model: Option<ModelKind>,
    /// Whether firmware is a `.bin` image.
    pub is_bin: Option<bool>,
    /// One of our own fuzz targets.
    pub target: Option<&'static str>,
    /// Whether any input comes from a file.
    pub has_input_files: Option<bool>,
    /// Whether any file's values are fitted to a tensor, and not taken as they are stored.
    pub fits_files: Option<bool>,
    /// Whether any input or output is quantized.
    pub is_quantized: Option<bool>,
    /// Whether any tensor at all is.
    pub has_quantized_layers: Option<bool>,
    /// Whether anything is compared with the user's tolerance.
    pub uses_tolerance: Option<bool>,
    pub has_outputs: Option<bool>,
    /// The most cores that any of the code runs on.
    pub cores: Option<u32>,
    /// Whether the settings of a suite name a baseline.
    pub has_baseline: Option<bool>,
    /// Whether any case of a suite is a model.
    pub has_models: Option<bool>,
    pub writes_files: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ModelKind {
    Example,
    /// The command has only compiled code.
    Absent,
}

/// All that a rule may look at.
struct Situation<'a> {
    given: &'a GivenFlags,
    known: &'a Known,
}

impl Situation<'_> {
    fn is(&self, command: &str) -> bool {
        self.given.command == command
    }

    fn has(&self, flag: &str) -> bool {
        self.given.has(flag)
    }

    fn code_is(&self, kinds: &[CodeKind]) -> bool {
        self.known.code.is_some_and(|code| kinds.contains(&code))
    }

    /// This holds of our own fuzz targets too.
    fn code_is_not(&self, kinds: &[CodeKind]) -> bool {
        self.known.target.is_some() || self.known.code.is_some_and(|code| !kinds.contains(&code))
    }

    fn target_is_not(&self, targets: &[&str]) -> bool {
        self.known.target.is_some_and(|target| !targets.contains(&target))
    }

    /// Whether the code runs on each of several boards in turn.
    fn has_several_boards(&self) -> bool {
        !self.is("fuzz") && !self.is("suite") && self.given.values("board").len() > 1
    }

    fn fuzzes_a_function(&self) -> bool {
        self.is("fuzz") && self.has("function") && !self.has("object") && self.known.target.is_none()
    }

    fn gathers_a_pipeline(&self) -> bool {
        self.is("build") && self.code_is(&[Pipeline])
    }

    fn only_prints_ir(&self) -> bool {
        self.has("emit-ir") && !self.has("output")
    }
}

struct Rule {
    flags: &'static [&'static str],
    is_idle: fn(&Situation) -> bool,
    /// `{flag}` stands for the flag, and `{target}` for a fuzz target.
    message: &'static str,
}

const MEMORY_PLAN: &[&str] = &["optimize", "keep-inputs", "pool", "emit-plan", "plan"];
const READING: &[&str] = &["shape", "signature", "rounding", "cut"];
const IMAGES: &[&str] = &["imagenet", "crop", "filter", "pixels", "mean", "std", "channel-order"];
const SOUND: &[&str] = &["sample-rate"];
const OWN_CODE: &[&str] = &[
    "files",
    "function",
    "arg",
    "abi",
    "against",
    "compare-result",
    "corpus",
    "lcov",
    "module",
    "object",
    "input",
    "rtol",
    "atol",
    "max-instructions",
    "values",
];
const FOR_MODELS_OF_A_SUITE: &[&str] = &[
    "rtol",
    "atol",
    "no-sanitize",
    "rounding",
    "cc",
    "cflags",
    "no-fuse",
    "optimize",
    "keep-inputs",
    "pool",
    "cores",
    "schedule",
    "stages",
];
const NO_USE_FOR_OWN_CODE: &str = "the {target} target has no use for files or flags for your own code; leave them out";
const NO_USE_FOR_COMPILER: &str = "the {target} target has no use for these compiler flags; leave them out";
const ONLY_OUTPUT: &str = "a pipeline's stages are compiled already; give only -o, and set the rest in its file";
const NO_CORES_IN_FUZZING: &str = "fuzzing has no use for --schedule, or for --cores on a function; `call` and `check` \
    take both, and `fuzz` takes --cores with a model";

/// The first of these that holds ends the command.
const REFUSALS: &[Rule] = &[
    Rule {
        flags: &["lcov"],
        is_idle: |situation| situation.has("device") || situation.has("stages") || situation.code_is(&[Pipeline]),
        message: "--lcov follows one simulator, so it takes neither --device nor a pipeline; leave it out",
    },
    Rule {
        flags: MEMORY_PLAN,
        is_idle: |situation| situation.code_is_not(&[Generated]),
        message: "--optimize, --keep-inputs, --pool, --emit-plan and --plan apply only when microrig compiles a given \
                  model; leave them out",
    },
    Rule {
        flags: &["stages"],
        is_idle: |situation| situation.code_is_not(&[Generated]),
        message: "--stages applies only when microrig compiles a given model; leave it out",
    },
    Rule {
        flags: &["stages"],
        is_idle: |situation| situation.only_prints_ir(),
        message: "--stages must compile the model to split it; give -o too",
    },
    Rule {
        flags: &["plan", "emit-plan"],
        is_idle: |situation| situation.has("stages"),
        message: "--plan and --emit-plan are for one module; leave them or --stages out",
    },
    Rule {
        flags: &["device", "gdb", "profile"],
        is_idle: |situation| situation.has("stages") || situation.code_is(&[Pipeline]),
        message: "--device, --gdb and --profile follow one device, and a pipeline has several; `build --stages` saves \
                  each stage as a module, which `run` takes with them",
    },
    Rule {
        flags: &["gdb", "profile", "emit-plan"],
        is_idle: |situation| situation.has_several_boards(),
        message: "{flag} takes one --board at a time",
    },
    Rule {
        flags: &["cut"],
        is_idle: |situation| situation.known.model == Some(ModelKind::Absent),
        message: "--cut applies when a model is read; give it to `build`",
    },
    Rule {
        flags: &["dump-layers"],
        is_idle: |situation| situation.code_is_not(&[Generated, Module, Pipeline, Firmware]),
        message: "--dump-layers needs code that microrig generated, or --firmware; other code shows only its outputs",
    },
    Rule {
        flags: &["gdb", "profile", "lcov"],
        is_idle: |situation| situation.is("eval"),
        message: "{flag} follows one inference; give it to `run`, with one sample",
    },
    Rule {
        flags: READING,
        is_idle: |situation| situation.known.model == Some(ModelKind::Absent) && !situation.fuzzes_a_function(),
        message: "--shape, --signature and --rounding apply when a model is compiled; give them to `build`",
    },
    Rule {
        flags: &["shape", "signature"],
        is_idle: |situation| situation.known.model == Some(ModelKind::Example),
        message: "the examples have fixed shapes and one graph; leave out --shape and --signature",
    },
    Rule {
        flags: &["device", "gdb", "cores", "schedule"],
        is_idle: |situation| situation.code_is(&[Firmware]),
        message: "--firmware is followed node by node on one core of the simulator; leave {flag} out",
    },
    Rule {
        flags: &["cut", "signature"],
        is_idle: |situation| situation.code_is(&[Firmware]),
        message: "--firmware runs the whole of the model's first graph; leave {flag} out",
    },
    Rule {
        flags: &["load-address"],
        is_idle: |situation| situation.known.is_bin == Some(false),
        message: "--load-address is only for a .bin image; ELF and .hex files hold their own addresses, so leave it out, or name a raw image .bin",
    },
    Rule {
        flags: &["cores", "schedule"],
        is_idle: |situation| situation.is("test"),
        message: "a test's main runs on one core; leave {flag} out, or give it to `call`",
    },
    Rule {
        flags: &["output-type"],
        is_idle: |situation| situation.code_is_not(&[Project]),
        message: "--output-type is only for microTVM projects; other models know their outputs",
    },
    Rule {
        flags: &["emit-ir", "cores"],
        is_idle: |situation| situation.code_is(&[Gpu]),
        message: "--emit-ir and --cores are for a model, and this is compiled already",
    },
    Rule {
        flags: &["cc", "cflags", "include", "no-fuse", "cores", "schedule", "name", "emit-ir"],
        is_idle: |situation| situation.gathers_a_pipeline(),
        message: ONLY_OUTPUT,
    },
    Rule {
        flags: &["board"],
        is_idle: |situation| situation.gathers_a_pipeline() && situation.given.values("board") != [DEFAULT_BOARD],
        message: ONLY_OUTPUT,
    },
    Rule {
        flags: &["board"],
        is_idle: |situation| situation.target_is_not(&["session", "graph"]),
        message: "the {target} target takes no board; leave --board out",
    },
    Rule {
        flags: &["option"],
        is_idle: |situation| situation.target_is_not(&["graph"]) || situation.code_is(&[Gpu]),
        message: "no board's options apply here; leave --option out",
    },
    Rule {
        flags: &["option"],
        is_idle: |situation| {
            let has_many_boards =
                situation.is("doctor") || situation.known.target.is_some() || situation.code_is(&[Pipeline]);
            has_many_boards && !situation.has("board") || situation.gathers_a_pipeline()
        },
        message: "--option is a setting of one part; name that with --board, or leave --option out",
    },
    Rule {
        flags: &["engine"],
        is_idle: |situation| situation.known.target == Some("engine"),
        message: "the engine target always runs both engines; leave --engine out",
    },
    Rule { flags: OWN_CODE, is_idle: |situation| situation.target_is_not(&[]), message: NO_USE_FOR_OWN_CODE },
    Rule { flags: READING, is_idle: |situation| situation.target_is_not(&[]), message: NO_USE_FOR_OWN_CODE },
    Rule { flags: IMAGES, is_idle: |situation| situation.target_is_not(&[]), message: NO_USE_FOR_OWN_CODE },
    Rule { flags: SOUND, is_idle: |situation| situation.target_is_not(&[]), message: NO_USE_FOR_OWN_CODE },
    Rule {
        flags: &["cc", "cflags"],
        is_idle: |situation| situation.target_is_not(&["graph"]),
        message: NO_USE_FOR_COMPILER,
    },
    Rule {
        flags: &["include", "no-fuse", "cores", "schedule"],
        is_idle: |situation| situation.target_is_not(&[]),
        message: NO_USE_FOR_COMPILER,
    },
    Rule {
        flags: &["schedule"],
        is_idle: |situation| situation.is("fuzz") && situation.known.code.is_some(),
        message: NO_CORES_IN_FUZZING,
    },
    Rule {
        flags: &["cores"],
        is_idle: |situation| situation.fuzzes_a_function() && situation.known.code.is_some(),
        message: NO_CORES_IN_FUZZING,
    },
    Rule {
        flags: &["input"],
        is_idle: |situation| situation.fuzzes_a_function() && situation.known.code.is_some(),
        message: "--input is for a model; give a function its sample with --arg in:FILE",
    },
    Rule {
        flags: &["schedule"],
        is_idle: |situation| situation.known.cores == Some(1) && !situation.has("cores"),
        message: "--schedule orders several cores, and this runs on one; add --cores N",
    },
];

/// The first of these that holds of a flag gives its note.
const NOTES: &[Rule] = &[
    Rule {
        flags: &["cc", "cflags", "no-fuse"],
        is_idle: |situation| situation.code_is(&[Module, Pipeline]),
        message: "this code is compiled already, so {flag} does nothing; give it to `build`",
    },
    Rule {
        flags: &["cc", "cflags"],
        is_idle: |situation| situation.code_is(&[Firmware]),
        message: "this program is linked already, so {flag} does nothing",
    },
    Rule {
        flags: &["board", "name", "cc", "cflags", "include", "no-fuse", "schedule", "engine"],
        is_idle: |situation| situation.code_is(&[Gpu]),
        message: "GPU code is saved as it is, so {flag} does nothing",
    },
    Rule {
        flags: &["board"],
        is_idle: |situation| situation.gathers_a_pipeline(),
        message: "a pipeline's file names its boards, so --board does nothing",
    },
    Rule {
        flags: &["cflags"],
        is_idle: |situation| situation.code_is(&[Objects]),
        message: "these files are compiled already, so --cflags can only choose among the compiler's libraries",
    },
    Rule {
        flags: &["cc", "cflags", "schedule", "engine"],
        is_idle: |situation| situation.only_prints_ir(),
        message: "without -o nothing is compiled or run, so {flag} does nothing",
    },
    Rule {
        flags: &["no-fuse"],
        is_idle: |situation| situation.code_is_not(&[Generated]),
        message: "--no-fuse does nothing, as microrig compiles no model here",
    },
    Rule {
        flags: &["include"],
        is_idle: |situation| situation.code_is_not(&[Sources, Project]),
        message: "-I does nothing, as none of your own C is compiled here",
    },
    Rule {
        flags: READING,
        is_idle: |situation| situation.known.model == Some(ModelKind::Absent),
        message: "{flag} does nothing, as there is no model",
    },
    Rule {
        flags: &["rounding"],
        is_idle: |situation| situation.known.has_quantized_layers == Some(false),
        message: "--rounding does nothing, as the model has no quantized layer",
    },
    Rule {
        flags: &["seed"],
        is_idle: |situation| !situation.is("fuzz") && situation.known.has_input_files == Some(true),
        message: "--seed does nothing, as the data set has the inputs",
    },
    Rule {
        flags: &["values"],
        is_idle: |situation| situation.known.fits_files == Some(false),
        message: "--values does nothing, as no file is converted to a model's tensor",
    },
    Rule {
        flags: &["values"],
        is_idle: |situation| situation.known.is_quantized == Some(false),
        message: "--values does nothing, as no input or output is quantized",
    },
    Rule {
        flags: IMAGES,
        is_idle: |situation| situation.known.fits_files == Some(false),
        message: "{flag} does nothing, as no image is converted to a model's input",
    },
    Rule {
        flags: SOUND,
        is_idle: |situation| situation.known.fits_files == Some(false),
        message: "{flag} does nothing, as no recording is converted to a model's input",
    },
    Rule {
        flags: &["rtol", "atol"],
        is_idle: |situation| situation.known.uses_tolerance == Some(false),
        message: "{flag} does nothing, as there are no outside answers and no other compiler's code to compare",
    },
    Rule {
        flags: &["schedule"],
        is_idle: |situation| situation.known.cores == Some(1),
        message: "--schedule does nothing, as this runs on one core",
    },
    Rule {
        flags: &["output-dir"],
        is_idle: |situation| situation.known.has_outputs == Some(false),
        message: "--output-dir gets nothing, as no --arg is out: or inout:",
    },
    Rule {
        flags: &["timeout"],
        is_idle: |situation| !situation.has("device"),
        message: "--timeout does nothing without --device; --max-instructions limits the simulator",
    },
    Rule {
        flags: &["max-instructions", "no-sanitize", "engine"],
        is_idle: |situation| situation.has("device"),
        message: "{flag} does nothing, as --device takes the simulator's place",
    },
    Rule {
        flags: &["no-sanitize"],
        is_idle: |situation| situation.target_is_not(&["session", "graph"]),
        message: "the {target} target has no use for --no-sanitize",
    },
    Rule {
        flags: &["engine"],
        is_idle: |situation| matches!(situation.known.target, Some("allocator" | "planner")),
        message: "the {target} target runs no code, so --engine does nothing",
    },
    Rule {
        flags: FOR_MODELS_OF_A_SUITE,
        is_idle: |situation| situation.known.has_models == Some(false),
        message: "{flag} does nothing, as every case is firmware",
    },
    Rule {
        flags: &["no-baseline"],
        is_idle: |situation| situation.known.has_baseline == Some(false),
        message: "--no-baseline does nothing, as the settings name no baseline",
    },
    Rule {
        flags: &["force"],
        is_idle: |situation| !situation.known.writes_files && !situation.has("update"),
        message: "--force does nothing, as this command replaces no file",
    },
];

/// Each given flag for which a rule holds, with that rule's message.
fn idle<'a>(rules: &'static [Rule], situation: &'a Situation) -> impl Iterator<Item = (&'static str, String)> + 'a {
    rules.iter().filter(|rule| (rule.is_idle)(situation)).flat_map(move |rule| {
        let message = rule.message.replace("{target}", situation.known.target.unwrap_or_default());
        let given = rule.flags.iter().filter(|flag| situation.has(flag));
        given.map(move |flag| (*flag, message.replace("{flag}", &format!("--{flag}"))))
    })
}

/// Fails if a flag is refused. Otherwise it gives a note for each idle flag.
pub fn review(given: &GivenFlags, known: &Known) -> Result<BTreeMap<&'static str, String>, Failure> {
    let situation = Situation { given, known };
    if let Some((_, message)) = idle(REFUSALS, &situation).next() {
        return Err(Failure::Input(message));
    }
    let mut notes = BTreeMap::new();
    for (flag, message) in idle(NOTES, &situation) {
        notes.entry(flag).or_insert(message);
    }
    Ok(notes)
}

/// Every flag that some rule is about.
#[cfg(test)]
pub fn ruled_flags() -> impl Iterator<Item = &'static str> {
    REFUSALS.iter().chain(NOTES).flat_map(|rule| rule.flags).copied()
}

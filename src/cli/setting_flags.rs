//! The flags of the settings, built from the library's declarations.

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser, ValueParser};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use qport::Config;
use qport::settings::{Flag, Form, SETTINGS, SettingField};
use serde_json::Value;

/// The settings that were given as flags, with their values.
#[derive(Debug)]
pub(super) struct SettingFlags(Vec<(&'static SettingField, Value)>);

impl SettingFlags {
    pub(super) fn apply_to(&self, config: &mut Config) -> qport::Result<()> {
        self.0.iter().try_for_each(|(setting, value)| setting.apply(value.clone(), config))
    }
}

fn flagged() -> impl Iterator<Item = (&'static SettingField, Flag)> {
    SETTINGS.iter().filter_map(|setting| Some((setting, setting.flag()?)))
}

fn argument(setting: &SettingField, flag: Flag, default: &Value) -> Arg {
    let help = if default.is_number() { format!("{} [default: {default}]", flag.help) } else { flag.help.to_owned() };
    let arg = Arg::new(setting.name()).long(flag.long).aliases(flag.alias).help(help);
    let parser: ValueParser = match setting.form() {
        Form::Switch => return arg.action(ArgAction::SetTrue),
        Form::Name => NonEmptyStringValueParser::new().map(Value::from).into(),
        Form::Number(min, max) => clap::value_parser!(u64).range(min..=max).map(Value::from).into(),
        Form::Dollars => ValueParser::new(dollars),
        Form::Choice(names) => PossibleValuesParser::new(names).map(Value::from).into(),
        Form::Text | Form::Rules | Form::Paths | Form::Table | Form::Arguments => {
            clap::builder::StringValueParser::new().map(Value::from).into()
        }
    };
    let is_list = matches!(setting.form(), Form::Rules | Form::Paths | Form::Arguments);
    arg.value_name(flag.value_name)
        .value_parser(parser)
        .action(if is_list { ArgAction::Append } else { ArgAction::Set })
        .ignore_case(matches!(setting.form(), Form::Choice(_)))
        .allow_hyphen_values(matches!(setting.form(), Form::Text | Form::Arguments))
}

fn dollars(text: &str) -> Result<Value, &'static str> {
    let amount = text.trim_start_matches('$').parse::<f64>().ok();
    amount.filter(|amount| amount.is_finite() && *amount >= 0.0).map(Value::from).ok_or("write an amount such as 2.50")
}

impl Args for SettingFlags {
    fn augment_args(command: Command) -> Command {
        let defaults = Config::new(".");
        command.args(flagged().map(|(setting, flag)| argument(setting, flag, &setting.value_in(&defaults))))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for SettingFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let values_of = |setting: &SettingField| -> Vec<Value> {
            let given = || matches.get_many::<Value>(setting.name()).into_iter().flatten().cloned();
            match setting.form() {
                Form::Switch if matches.get_flag(setting.name()) => {
                    vec![(setting.value_in(&Config::new(".")) == false).into()]
                }
                Form::Switch => Vec::new(),
                Form::Arguments => vec![given().collect()],
                _ => given().collect(),
            }
        };
        let pairs = |(setting, _)| values_of(setting).into_iter().map(move |value| (setting, value));
        Ok(Self(flagged().flat_map(pairs).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

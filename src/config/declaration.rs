//! The parts of a setting's declaration: how it is written, how sources combine, and who may set it.

use serde_json::Value;

/// The choice that stands for `None`.
pub(super) const AUTO: &str = "auto";

/// How a setting's value is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Any text.
    Text,
    /// A name or a path, which cannot be empty.
    Name,
    /// A whole number. The command line takes it within these bounds.
    Number(u64, u64),
    /// An amount of money.
    Dollars,
    /// On or off. Its flag takes no value, and reverses the default.
    Switch,
    /// One of these names, in any letter case.
    Choice(&'static [&'static str]),
    /// Permission rules. The lists from all sources add up.
    Rules,
    /// Files and folders. The lists from all sources add up.
    Paths,
    /// Entries by name. Those from all sources add up.
    Table,
    /// Arguments for another program.
    Arguments,
}

/// How the command line offers a setting.
#[derive(Debug, Clone, Copy)]
pub struct Flag {
    /// Its name, without the dashes.
    pub long: &'static str,
    /// Claude Code's spelling of it.
    pub alias: Option<&'static str>,
    /// The placeholder for its value.
    pub value_name: &'static str,
    /// What it does.
    pub help: &'static str,
}

/// Tells whether a project's value is harmless, given the user's own.
type HarmlessIf = fn(project: &Value, own: &Value) -> bool;

/// Whether a project's value takes effect only once the user has trusted the checkout.
#[derive(Debug, Clone, Copy)]
pub(super) enum Trust {
    Needed,
    NeededUnless(HarmlessIf),
    NotNeeded,
}

impl Trust {
    pub(super) fn is_needed(self, project: &Value, own: &Value) -> bool {
        match self {
            Self::Needed => true,
            Self::NeededUnless(is_harmless) => !is_harmless(project, own),
            Self::NotNeeded => false,
        }
    }
}

/// The variable that sets a key.
pub(super) fn variable_of(key: &str) -> String {
    format!("QPORT_{}", key.to_uppercase())
}

/// All that is said of a setting beside its type and default.
#[derive(Debug, Clone, Copy)]
pub(super) struct Declaration {
    pub form: Form,
    /// Its name in TOML files, from which its variable is named.
    pub key: Option<&'static str>,
    /// A variable of Claude Code's that sets it too.
    pub variable: Option<&'static str>,
    pub flag: Option<Flag>,
    pub minimum: u64,
    /// By default it is needed, so a setting whose author forgot about trust is safe.
    pub trust: Trust,
}

impl Declaration {
    pub(super) const fn of(form: Form) -> Self {
        Self { form, key: None, variable: None, flag: None, minimum: 0, trust: Trust::Needed }
    }

    pub(super) const fn key(self, key: &'static str) -> Self {
        Self { key: Some(key), ..self }
    }

    pub(super) const fn variable(self, name: &'static str) -> Self {
        Self { variable: Some(name), ..self }
    }

    pub(super) const fn flag(self, long: &'static str, value_name: &'static str, help: &'static str) -> Self {
        Self { flag: Some(Flag { long, alias: None, value_name, help }), ..self }
    }

    pub(super) const fn flag_alias(mut self, alias: &'static str) -> Self {
        if let Some(flag) = &mut self.flag {
            flag.alias = Some(alias);
        }
        self
    }

    pub(super) const fn at_least(self, minimum: u64) -> Self {
        Self { minimum, ..self }
    }

    /// A project may set any value without trust.
    pub(super) const fn harmless(self) -> Self {
        Self { trust: Trust::NotNeeded, ..self }
    }

    /// A project may lower this limit without trust, but not raise it.
    pub(super) const fn harmless_if_lower(self) -> Self {
        self.harmless_if(|project, own| own.is_null() || project.as_f64() <= own.as_f64())
    }

    pub(super) const fn harmless_if(self, is_harmless: HarmlessIf) -> Self {
        Self { trust: Trust::NeededUnless(is_harmless), ..self }
    }
}

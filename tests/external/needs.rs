//! Skips a test, with the reason, when the machine lacks what it needs.

use libtest_mimic::{Completion, Trial};

/// The error says what is missing.
pub type Check = Result<(), String>;

/// A list of trials, named after their functions, that share one check.
macro_rules! trials {
    ($check:expr => $($test:ident),+ $(,)?) => {{
        let module = module_path!().split_once("::").unwrap().1;
        vec![$($crate::needs::trial(format!("{module}::{}", stringify!($test)), $check, $test)),+]
    }};
}

/// In CI, a failed check fails the test, so that nothing goes untested there.
pub fn trial(
    name: String,
    check: impl FnOnce() -> Check + Send + 'static,
    test: impl FnOnce() + Send + 'static,
) -> Trial {
    Trial::ignorable_test(name, || match check() {
        Ok(()) => {
            test();
            Ok(Completion::Completed)
        }
        Err(missing) if std::env::var_os("CI").is_some() => Err(missing.into()),
        Err(missing) => Ok(Completion::ignored_with(missing)),
    })
}

pub fn installed(programs: &[&str]) -> Check {
    match programs.iter().find(|program| bufmate::os::find_program(program).is_none()) {
        Some(program) => Err(format!("{program} is not installed")),
        None => Ok(()),
    }
}

//! Whether the constitution on disk is the one in force.

use interlock_core::{proposal::plain, record::Subject};
use interlock_runtime::home::Home;
use serde::Serialize;

use crate::{bundle, caller::Caller, terminal::visible};

#[derive(Serialize)]
pub struct Drift {
    version: u64,
    digest: String,
    file: String,
    /// Also if the file cannot be read. A home without the file, such as a bundle, has nothing to differ.
    file_differs: bool,
}

/// Nothing if the Ledger does not answer.
pub async fn drift(home: &Home, caller: &Caller) -> Option<Drift> {
    let (control, file) = (caller.control().await.ok()?, home.constitution_file());
    let in_force = control.enacted(Subject::Constitution);
    let is_same = bundle::read(&file).is_ok_and(|text| plain(&text) == plain(&in_force.document));
    Some(Drift {
        version: in_force.version,
        digest: in_force.digest.to_string(),
        file_differs: !is_same && file.exists(),
        file: file.display().to_string(),
    })
}

impl Drift {
    pub fn warning(&self) -> Option<String> {
        let (file, version) = (visible(&self.file), self.version);
        self.file_differs.then(|| {
            format!(
                "{file} differs from the constitution in force, version {version}, and has no effect. \
                 `interlock amend propose FILE` proposes it; `interlock amend current` prints the one in force."
            )
        })
    }
}

//! `interlock ledger export`.

use super::{Reader, print_stored};
use crate::{error::Result, terminal};

#[derive(clap::Args)]
pub struct Options {
    /// Follow each record with what agents and tools wrote. For auditors
    #[arg(long)]
    payloads: bool,
}

pub async fn run(reader: &Reader, options: Options) -> Result<()> {
    if options.payloads {
        return reader.export(|text| Ok(terminal::print_data(text)?)).await;
    }
    let mut lines = reader.lines(0, false).await?;
    while let Some(batch) = lines.next().await?
        && print_stored(&batch)?
    {}
    Ok(())
}

//! The language server, and real editors and shells.

mod integration;
mod lsp;

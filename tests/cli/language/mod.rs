//! Source files: their meaning, their formatting and their diagnostics.

mod diagnostics;
mod expressions;
mod fmt;
mod text_encodings;

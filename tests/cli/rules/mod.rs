//! Rule books, and `lint` on workloads and results.

mod audit;
mod mlperf;
mod rule_books;

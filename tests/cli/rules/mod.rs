//! Rule books, and `lint` on workloads and results.

mod audit;
mod hand_over;
mod mlperf;
mod rule_books;

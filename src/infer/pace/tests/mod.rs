//! Each test writes the events of a job whose true values it knows.

mod any_recording;
mod job;
mod one_thread;
mod processes;
mod threads;
mod traces;

mod any_recording;
mod loaders;
mod patterns;
mod script;

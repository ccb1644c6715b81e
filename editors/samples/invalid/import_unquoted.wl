import std/accelerators

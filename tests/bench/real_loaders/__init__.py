"""Training jobs on the real libraries, one module for each. A job sleeps where an accelerator would compute.

Each module has `write(folder)`, which makes a small dataset with the library, and `batches(folder, job)`, which loads
it as the library's manual shows. A job whose threads compute by themselves has `steps(folder, job)` instead.
"""
